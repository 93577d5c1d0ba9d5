"""Not among the default tests: benchmarks/slurm.sh runs this against a real Slurm."""

from pathlib import Path

import pandas as pd
import pytest
from conftest import cleaned_run

from sonolex.errors import StudyError
from sonolex.study.carrilero.models import BASELINES
from sonolex.study.jobs import Job, run_jobs
from sonolex.study.networks.experiments import train_models


def test_slurm_gives_the_local_answers_and_reports_a_failure(tmp_path, phantoms):
    answers = {}
    for executor in ("local", "slurm"):
        (tmp_path / executor).mkdir()
        run = cleaned_run(tmp_path / executor, phantoms, compute={"executor": executor, "workers": 2})
        answers[executor] = train_models(run, {"mobilenet": BASELINES["mobilenet"]}, ["cv"]).predictions
    pd.testing.assert_frame_equal(answers["slurm"], answers["local"], atol=1e-3)
    assert len(list(run.folder.glob("logs/slurm/*_result.pkl"))) == 2

    bad, good = (
        Job.keyed(run, work.__name__, stage="reading", key=[], work=work) for work in (Path.read_text, Path.touch)
    )
    with pytest.raises(StudyError, match="1 of 2 jobs failed"):
        run_jobs(run, [bad, good])
    assert good.done and "IsADirectoryError" in bad.log.read_text()
