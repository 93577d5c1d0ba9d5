"""Jobs, their keys and records, and what becomes of them and of results when something changes."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import cleaned_run, sonolex, write_profile

from sonolex.errors import InputError, StudyError
from sonolex.files import read_json, write_json
from sonolex.study import ledger, stages
from sonolex.study.cache import Cache, entry_name
from sonolex.study.jobs import Job, run_jobs
from sonolex.study.provenance import differences
from sonolex.study.report.site import write_report
from sonolex.study.run import Run
from sonolex.study.upkeep import force, merge_runs, prune


def write(text, folder):
    (folder / "half").write_text(text)
    if text == "full disk":
        Path("/dev/full").write_text(text)
    (folder / "result").write_text(text)


def job(run, title, text="", *, stage="reading", key=None, needs=()):
    return Job.keyed(run, title, stage=stage, key=[key or text], work=partial(write, text), needs=needs)


def done(run, *jobs):
    for one in jobs:
        run_jobs(run, [one])
    return jobs


@pytest.fixture
def run(tmp_path, phantoms):
    return cleaned_run(tmp_path, phantoms)


@pytest.fixture
def raise_version(monkeypatch):
    """As if stages.toml had been edited, and the kernel restarted or not."""

    def edit(stage, restart=True):
        declared = stages.STAGES | {stage: stages.STAGES[stage] | {"version": 99}}
        monkeypatch.setattr(stages, "_declared", lambda: declared)
        if restart:
            monkeypatch.setitem(stages.STAGES, stage, declared[stage])

    return edit


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_a_failed_job_leaves_its_log_and_the_others_finish(tmp_path, workers):
    run = Run.open(write_profile(tmp_path / "p.yaml", compute={"workers": workers}), out=tmp_path / "run")
    jobs = [job(run, text, text) for text in ("a", "full disk", "b")]
    with pytest.raises(StudyError, match="1 of 3 jobs failed"):
        run_jobs(run, jobs)
    assert sorted((run.folder / "jobs").iterdir()) == sorted(one.folder for one in jobs[::2])
    assert "No space left" in jobs[1].log.read_text()
    run_jobs(run, [job(run, text, "again", key=text) for text in ("a", "full disk")])
    assert [(one.folder / "result").read_text() for one in jobs] == ["a", "again", "b"]


def test_a_key_follows_its_stage_the_stages_before_and_the_jobs_that_it_needs(run, raise_version):
    def folders():
        first = job(run, "yolo", stage="detector")
        jobs = [first, job(run, "a test", stage="training", needs=[first]), job(run, "a cv", stage="training")]
        return np.array([one.folder for one in (*jobs, job(run, "heads", stage="heads"))])

    for stage, expected in (("detector", [1, 1, 0, 0]), ("features", [0, 1, 1, 0]), ("reading", [1, 1, 1, 1])):
        before = folders()
        raise_version(stage)
        assert list(folders() != before) == expected


def test_a_live_kernel_stores_nothing_once_the_code_has_changed(run, raise_version):
    pending, cache = job(run, "a", stage="training"), Cache.keyed(run.cache, "features")
    raise_version("features", restart=False)
    with pytest.raises(StudyError, match="Restart the kernel"):
        done(run, pending)
    with pytest.raises(InputError, match="Restart the kernel"):
        cache.write("entry", {"a": np.zeros(1)})
    assert not pending.done and not cache.has("entry")


def test_jobs_record_their_environment_and_only_differences_are_shown(run):
    first, _ = done(run, job(run, "vgg16 cv/0/0"), job(run, "resnet cv/0/0"))
    record = read_json(first.folder / "job.json")
    assert {"commit", "device", "torch", "timm"} <= set(record["environment"])
    assert differences(ledger.environments(run.folder, run.outputs)) == []
    write_json(first.folder / "job.json", record | {"environment": record["environment"] | {"device": "<a GPU>"}})
    environments = ledger.environments(run.folder, run.outputs)
    assert differences(environments)[1] == {"jobs": 1, "models": "vgg16", "device": "<a GPU>"}
    (run.folder / "executed").mkdir()
    write_report(run.folder / "report", run.folder / "executed", run.record | {"environments": environments}, {})
    assert "<td>&lt;a GPU&gt;</td>" in (run.folder / "report/index.html").read_text()


@pytest.mark.parametrize("change", ["code", "an earlier result", "weights", "splits", "forcing"])
def test_a_result_is_not_shown_once_its_grounds_have_changed(tmp_path, phantoms, raise_version, change):
    (tmp_path / "vgg19.pt").write_text("first")
    run = cleaned_run(tmp_path, phantoms, weights={"vgg19": "vgg19.pt"})
    done(run, job(run, "attention cv/0/0", stage="training"))
    run.save("03", pd.DataFrame({"a": [1]}))
    later = Run.open(str(tmp_path / "profile.yaml"), phantoms, run.folder)
    later.save("06", later.load("03"))
    assert later.has("06")
    {
        "code": lambda: raise_version("features"),
        "an earlier result": lambda: run.save("03", pd.DataFrame({"a": [2]})),
        "weights": lambda: (tmp_path / "vgg19.pt").write_text("second"),
        "splits": lambda: (run.folder / "splits.csv").write_text("scan\n"),
        "forcing": lambda: force(run, "attention"),
    }[change]()
    with pytest.raises(InputError, match="Run 06.ipynb first"):
        later.load("06")


@pytest.mark.parametrize(
    ("name", "kept"),
    [("yolo", [0, 0, 1, 1]), ("attention", [1, 0, 0, 1]), ("attention cv/*", [1, 1, 0, 1]), ("features", [1, 0, 0, 0])],
)
def test_forcing_takes_all_that_rests_on_a_job(run, name, kept):
    first = job(run, "yolo", stage="detector")
    later = [job(run, "attention test/0/0", stage="training", needs=[first])]
    later += [job(run, title, stage="training") for title in ("attention cv/0/0", "attention-no-yolo cv/0/0")]
    jobs, cache = done(run, first, *later), Cache.keyed(run.cache, "features")
    cache.write("entry", {"a": np.zeros(1)})
    with pytest.raises(InputError, match="no job 'yollo'.*features.*attention"):
        force(run, name, "yollo")
    assert force(run, name) == kept.count(0) and [one.done for one in jobs] == kept
    assert cache.has("entry") == (name != "features")


def test_pruning_spares_what_the_study_a_trial_or_a_merge_needs(run, tmp_path, phantoms):
    trial = Run.open(write_profile(tmp_path / "t.yaml", yolo={"epochs": 1}), phantoms, run.folder)
    other = Run.open("demo", out=tmp_path / "other")
    old, new = done(run, job(run, "yolo", "old"), job(run, "yolo", "new"))
    kept = [new, *done(trial, job(trial, "yolo", "trial")), job(run, "yolo", "merged")]
    done(other, job(other, "yolo", "merged"))
    assert merge_runs(other.folder, run.folder) == 1
    unused, used = (Cache.keyed(run.cache, "tokens", size) for size in (1, 2))
    scan = entry_name(run.scan(run.cohort.index[0]))
    for cache, entry in ((unused, scan), (used, scan), (used, "gone-scan")):
        cache.write(entry, {"a": np.zeros(1)})
        run.uses("tokens", cache.folder, cache.versions)

    assert len(prune(run.folder, dry_run=True)) == 3 and old.done
    assert len(prune(run.folder)) == 3 and not prune(run.folder)
    assert not old.done and all(one.done for one in kept)
    assert used.has(scan) and not used.has("gone-scan") and not unused.folder.exists()


@pytest.mark.slow
def test_prune_refuses_a_run_that_does_not_say_what_it_uses(run, tmp_path):
    (run.folder / "jobs/of-the-first-release").mkdir(parents=True)
    assert "sonolex reproduce" in sonolex("prune", run.folder).stderr and any(run.folder.glob("jobs/*"))
    assert "not a run folder" in sonolex("prune", tmp_path).stderr
