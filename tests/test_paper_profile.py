"""The order of a long run's jobs, and an unfinished one beside another profile."""

import pandas as pd
import pytest
from conftest import cleaned_run, sonolex

from sonolex.study import ledger, priorities
from sonolex.study.beside import other_profiles
from sonolex.study.beside_files import publishable
from sonolex.study.carrilero.models import BASELINES
from sonolex.study.networks.experiments import train_models
from sonolex.study.profile import load_profile

RECIPES = ("first_paper", "birads_net")
NOTEBOOKS = ["03_attention_model", "04_baselines", "05_birads_net"]


def test_five_fold_comes_first_then_the_claims_and_last_the_repeats(tmp_path, phantoms):
    run = cleaned_run(tmp_path, phantoms, splits={"cv_repeats": 2, "test_repeats": 2})
    run.profile = run.profile.model_copy(update={key: getattr(load_profile("paper"), key) for key in RECIPES})
    steps = priorities.steps(run, NOTEBOOKS)
    main, claims, yolo, others, repeats = ({(t.name, t.split.protocol) for t in tasks} for tasks in steps.values())
    assert main == {("attention", "five-fold"), ("birads-net", "five-fold")} and len(steps[priorities.MAIN]) == 10
    assert {("attention", "cv"), ("densenet", "cv"), ("birads-net-no-pretraining", "five-fold")} < claims
    assert yolo == {("attention", "test"), ("attention-no-yolo", "test")}
    assert {("densenet", "five-fold"), ("birads-net-plus-margin", "five-fold")} < others
    assert {protocol for _, protocol in repeats} == {"cv", "test"}
    assert all(bool(task.split.repeat) == (step == priorities.REPEATS) for step in steps for task in steps[step])
    assert {t.name for tasks in priorities.steps(run, NOTEBOOKS[:1]).values() for t in tasks} == {"attention"}


@pytest.mark.slow
def test_an_unfinished_run_stands_beside_another_profile_with_its_whole_repeats_only(tmp_path, phantoms):
    (tmp_path / "own").mkdir(), (tmp_path / "other").mkdir()
    own = cleaned_run(tmp_path / "own", phantoms)
    small = {"size": 66, "cached_views": 1, "epochs": 2}
    other = cleaned_run(tmp_path / "other", phantoms, name="long", first_paper=small)
    trained = train_models(other, {"mobilenet": BASELINES["mobilenet"]}, ["five-fold", "cv"]).predictions
    ledger.remove(list(other.folder.glob("jobs/mobilenet_cv-0-1-*")))

    assert "results of long beside" in sonolex("merge", other.folder, own.folder).stdout
    [(profile, rows)] = other_profiles(own)
    assert profile.first_paper.size == 66 and rows.category.notna().all()
    expected = trained[trained.protocol == "five-fold"]
    pd.testing.assert_series_equal(rows.set_index("scan").p_malignant, expected.set_index("scan").p_malignant)

    assert publishable(own.folder, ["breast"]) == {}  # it names scans of other sources
    for name, content in (publishable(own.folder, set(own.cohort.source)) | {"site.json": b"{}"}).items():
        (file := tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        assert str(tmp_path).encode() not in content
    assert "lacks" in sonolex("merge", tmp_path / "site", own.folder).stderr  # the run's own merge is kept
    ledger.remove([own.folder / "beside"])
    assert "results of long beside" in sonolex("merge", tmp_path / "site", own.folder).stdout
    pd.testing.assert_frame_equal(other_profiles(own)[0].predictions, rows)

    own.save_cohort(own.cohort[1:], pd.read_csv(own.folder / "splits.csv", index_col="scan"))
    assert other_profiles(own)[0].predictions.empty
