import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from conftest import ROOT, cleaned_run, sonolex, write_profile

from sonolex.errors import InputError
from sonolex.files import read_json
from sonolex.study.profile import load_profile
from sonolex.study.run import Run, lock_run


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"yolo": {"epoch": 3}}, "yolo.epoch: unknown setting"),
        ({"yolo": {"epochs": "three"}}, "yolo.epochs"),
        ({"seed": True}, "seed"),
        ({"first_paper": {"encoder_learning_rate": 0.1}}, "cached_views"),
        ({"sonolex": {"finder": {"epochs": 1, "batch": 2, "learning_rate": 1, "encoder_learning_rate": 1}}}, "frozen"),
        ({"weights": {"vgg19": "gone.pt"}}, "weights.vgg19"),
        ({"weights": {"vgg91": "p.yaml"}}, "weights.vgg91: unknown setting"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, change, named):
    with pytest.raises(InputError, match=named):
        load_profile(write_profile(tmp_path / "p.yaml", **change))


def test_the_paper_profile_has_the_published_protocols():
    paper, cpu = load_profile("paper"), load_profile("cpu")
    splits, second = paper.splits, paper.birads_net
    assert (paper.yolo.size, paper.first_paper.size, splits.cv_repeats, splits.cv_folds, splits.test_repeats) == (
        480,
        450,
        2,
        10,
        5,
    )
    assert (second.size, second.batch, second.encoder_learning_rate, second.reduce_after, second.stop_after) == (
        256,
        6,
        1e-5,
        15,
        30,
    )
    assert cpu.first_paper.augmentation == paper.first_paper.augmentation and cpu.sonolex == paper.sonolex


@pytest.mark.slow
def test_missing_data_and_foreign_folders_are_refused(tmp_path, phantoms):
    (tmp_path / "thesis.txt").write_text("mine")
    for arguments, cause in (
        (["--data", tmp_path / "gone"], "does not exist"),
        (["--out", tmp_path], "did not make it"),
        (["--profile", "demo", "--data", phantoms, "--out", phantoms / "run"], "never written to"),
    ):
        done = sonolex("reproduce", *arguments, cwd=tmp_path)
        assert done.returncode == 1 and cause in done.stderr and "Traceback" not in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


@pytest.mark.slow
def test_two_studies_cannot_share_a_folder(tmp_path):
    with lock_run(Run.open("demo", out=tmp_path).folder):
        assert "Another study is running" in sonolex("reproduce", "--out", tmp_path).stderr


def test_a_newer_run_folder_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="Upgrade"):
        Run.open("demo", out=tmp_path)


def test_results_are_set_aside_with_their_cohort(tmp_path, phantoms, capsys):
    run = cleaned_run(tmp_path, phantoms)
    run.save("03_attention_model", run.cohort)
    assert cleaned_run(tmp_path, phantoms).has("03_attention_model")
    with pytest.raises(InputError, match="Run 01_data_cleaning.ipynb first"):
        Run.open(write_profile(tmp_path / "other.yaml", seed=5), phantoms, run.folder).load("03_attention_model")
    with pytest.raises(InputError, match="Run 03_attention_model.ipynb first"):
        cleaned_run(tmp_path, phantoms, seed=5).load("03_attention_model")
    assert "superseded" in capsys.readouterr().err
    assert (run.folder / "superseded/1/results/03_attention_model.csv").exists()
    assert read_json(run.folder / "superseded/1/run.json")["settings"]["seed"] == 0


def test_a_value_set_in_notebook_01_is_recorded_and_named(tmp_path, phantoms):
    run = cleaned_run(tmp_path, phantoms)
    run.save("03_attention_model", run.cohort)
    run.save_cohort(run.cohort[1:], pd.DataFrame(index=run.cohort.index[1:]), simple_cysts_kept=0.5)
    later = Run.open(str(tmp_path / "profile.yaml"), phantoms, run.folder)
    assert later.record["settings"]["cleaning"]["simple_cysts_kept"] == 0.5 and later.trial is None
    assert later.label == "demo with simple_cysts_kept 0.5" and not later.has("03_attention_model")
    assert any(run.folder.glob("superseded/1/results/*"))


def test_another_profiles_results_never_pass_for_the_studys(tmp_path, phantoms):
    study = cleaned_run(tmp_path, phantoms)
    for name in ("03_attention_model", "04_baselines"):
        study.save(name, pd.DataFrame({"by": ["study"]}))
    trial = Run.open(write_profile(tmp_path / "short.yaml", first_paper={"epochs": 1}), phantoms, study.folder)
    trial.save("03_attention_model", pd.DataFrame({"by": ["trial"]}))
    assert [run.load("03_attention_model").by[0] for run in (study, trial)] == ["study", "trial"]
    assert study.label == "demo" and "trial" in trial.label and not trial.has("04_baselines")
    assert not Run.open(write_profile(tmp_path / "p.yaml", compute={"workers": 2}), phantoms, study.folder).trial


def test_a_cohort_is_known_by_its_own_files(tmp_path, phantoms):
    run = cleaned_run(tmp_path, phantoms)
    (tmp_path / "other").mkdir()
    with pytest.raises(InputError, match="Run 01_data_cleaning.ipynb first"):
        _ = Run.open("demo", tmp_path / "other", run.folder).cohort
    demo = Run.open("demo", out=tmp_path / "demo")
    demo.save_cohort(run.cohort, pd.DataFrame())  # as if notebook 01 had been pointed at other scans
    assert not demo.phantoms


@pytest.mark.slow
def test_a_notebook_under_plain_papermill_says_what_to_run_first(tmp_path):
    command = [sys.executable, "-m", "papermill", ROOT / "notebooks/06_logistic_regression.ipynb", "out.ipynb"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode and "Run 01_data_cleaning.ipynb first" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("code", "cause"), [("1 / 0", "ZeroDivisionError"), ("raise SystemExit(0)", "SystemExit")])
def test_a_failing_notebook_is_named_and_the_last_report_stays(tmp_path, code, cause):
    assert sonolex("copy", tmp_path).returncode == 0
    (tmp_path / "notebooks/00_overview.ipynb").unlink()
    notebook = nbformat.read(path := tmp_path / "notebooks/01_data_cleaning.ipynb", 4)
    notebook.cells[2].source = code
    nbformat.write(notebook, path)
    (report := Run.open("demo", out=tmp_path / "run").folder / "report").mkdir()
    (report / "index.html").write_text("good")
    done = sonolex("reproduce", "--out", "run", cwd=tmp_path)
    assert done.returncode == 1 and f"01_data_cleaning.ipynb failed. {cause}" in done.stderr
    assert Path(done.stderr.split("The executed copy is ")[1].strip()).exists()
    assert (report / "index.html").read_text() == "good"


@pytest.mark.slow
def test_notebooks_copied_from_the_first_release_get_the_upgrade_step(tmp_path):
    assert sonolex("copy", tmp_path).returncode == 0
    notebook = nbformat.read(path := tmp_path / "notebooks/01_data_cleaning.ipynb", 4)
    notebook.cells[2].source = "from sonolex.reporting.page import Page\nfrom sonolex.run import Run"
    nbformat.write(notebook, path)
    done = sonolex("reproduce", cwd=tmp_path)
    assert done.returncode == 1 and "sonolex copy" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.slow
def test_a_kill_while_writing_leaves_the_old_folder_whole(tmp_path):
    (tmp_path / "report").mkdir()
    (tmp_path / "report/index.html").write_text("good")
    code = (
        "import os, pathlib; from sonolex.files import replacing\n"
        "with replacing(pathlib.Path('report')) as new: new.mkdir(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=False).returncode == -signal.SIGKILL
    assert os.listdir(tmp_path / "report") == ["index.html"]  # noqa: PTH208


@pytest.mark.slow
def test_copy_does_not_overwrite(tmp_path):
    shutil.copytree(ROOT / "params", tmp_path / "params")
    assert "exists already" in sonolex("copy", tmp_path).stderr and not (tmp_path / "notebooks").exists()
