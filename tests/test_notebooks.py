"""The notebooks as a user runs them: copied, from `notebooks/`, with something changed."""

import re
import shutil

import nbformat
import pytest
import torch
from conftest import ROOT, cleaned_run, sonolex, write_profile
from nbclient import NotebookClient
from PIL import Image

import sonolex as library
from sonolex.errors import InputError
from sonolex.files import file_digest
from sonolex.study import Model, Run, example_phantom, train_models
from sonolex.study.run import lock_run


def run_by_hand(project, name, edits=(), **options):
    """With some text replaced, and the kernel in `notebooks/`. Returns its outputs."""
    notebook = nbformat.read(project / "notebooks" / f"{name}.ipynb", 4)
    for old, new in dict(edits).items():
        (cell,) = [cell for cell in notebook.cells if old in cell.source]
        cell.source = cell.source.replace(old, new)
    NotebookClient(notebook, resources={"metadata": {"path": project / "notebooks"}}, **options).execute()
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def shown(outputs, kind="text/plain"):
    return "\n".join(output.get("data", {}).get(kind, "") for output in outputs)


def digests(run):
    return {file: file_digest(file) for folder in ("results", "current") for file in (run / folder).iterdir()}


@pytest.fixture
def project(tmp_path):
    assert sonolex("copy", tmp_path).returncode == 0
    return tmp_path


@pytest.mark.slow
def test_an_edited_profile_and_an_own_module_are_trials_beside_the_study(study, project):
    run = shutil.copytree(study, project / "runs/demo")
    before = digests(run)
    write_profile(project / "params/demo.yaml", first_paper={"epochs": 2})
    edits = {'backbone = "vgg16"': "backbone = torch.nn.Conv2d(3, 16, 9, stride=9)"}
    outputs = run_by_hand(project, "03_attention_model", edits)
    text = shown(outputs)
    assert re.search(r"least at epoch \d of 2\.", text) and "changed for the trial" in shown(outputs, "text/html")
    assert re.search(r"mean kappa +\d+ +\S+ +\S+ +-?\d\.\d+ \(\S+ to \S+\)", text.split("The trial beside")[1])
    assert digests(run) == before and any(run.glob("trials/*/results/03_attention_model.csv"))
    assert not (project / "notebooks/runs").exists()


@pytest.mark.slow
def test_a_message_shows_plainly_with_its_run_folder(project):
    first, *_ = [o for o in run_by_hand(project, "06_logistic_regression", allow_errors=True) if "traceback" in o]
    assert len(first.traceback) == 1 and first.traceback[0].startswith("Run 01_data_cleaning.ipynb first")
    assert str(project / "runs/demo") in first.traceback[0]


@pytest.mark.slow
def test_notebook_10_opens_during_a_study_and_invents_nothing(project):
    Image.fromarray(example_phantom()[:, ::-1]).save(project / "mine.png")
    edits = {"scan = example": "scan = 'mine.png'", "name), 100)": "name), 4)"}
    with lock_run(Run.open("demo", out=project / "runs/demo").folder):
        text = shown(run_by_hand(project, "10_describe_your_scans", edits))
    own = str(library.describe(project / "mine.png")).replace(f"{project}/", "")
    assert own in text and text.count("mine.png") == 1 and "Set by the reader" not in text


def test_later_notebooks_follow_the_first_with_paths_as_in_a_terminal(tmp_path, monkeypatch):
    for name in ("notebooks", "params", "data", "other"):
        (tmp_path / name).mkdir()
    write_profile(tmp_path / "params/mine.yaml", name="mine")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path / "notebooks")
    Run.choose("~/params/mine.yaml", "data")
    monkeypatch.chdir(tmp_path / "notebooks")
    later = Run.follow()
    assert (later.profile.name, later.data, later.folder) == ("mine", tmp_path / "data", tmp_path / "runs/mine")
    assert Run.follow("demo", "other").data == tmp_path / "other"
    Image.fromarray(example_phantom()).save(tmp_path / "scan.png")
    assert library.read_scan("~/scan.png").grey.shape == example_phantom().shape
    Run.choose()
    assert Run.follow().data is None


def test_a_changed_setting_is_checked_and_makes_a_trial(tmp_path, phantoms):
    run = cleaned_run(tmp_path, phantoms)
    recipe = run.profile.first_paper
    for name, value, cause in (("epochs", 0, "greater"), ("epoch", 3, "unknown"), ("trained_blocks", 1, "needs")):
        with pytest.raises(InputError, match=cause):
            setattr(recipe, name, value)
    trial = run.new_trial()
    assert trial.outputs != run.outputs
    trial.profile.first_paper.set(trained_blocks=1, encoder_learning_rate=1e-4)
    assert run.trial is None and recipe.trained_blocks == 0
    recipe.epochs = 3
    assert run.trial and run.outputs != trial.outputs


@pytest.mark.slow
def test_an_own_module_is_known_by_what_it_computes_in_every_worker(tmp_path, phantoms):
    run = cleaned_run(tmp_path, phantoms, first_paper={"epochs": 1, "cached_views": 1}, compute={"workers": 2})
    layer = torch.nn.Conv2d(3, 4, 9, stride=9)
    models = [Model("plain", torch.nn.Sequential(layer, after)) for after in (torch.nn.ReLU(), torch.nn.Tanh())]
    first, second = (train_models(run, {"own": model}, ["cv"]).predictions.p_malignant for model in models)
    assert len(first) > 20 and not first.equals(second)
    with pytest.raises(InputError, match="one feature map"):
        train_models(run, {"own": Model("plain", torch.nn.Flatten())}, ["cv"])


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("0[2-68]*.ipynb")), ids=lambda path: path.stem)
def test_each_modelling_notebook_ends_in_a_trial_that_the_study_skips(path):
    *_, heading, code = nbformat.read(path, 4).cells
    assert heading.source.startswith("## Try it") and "page.trial(" in code.source
    assert heading.metadata.tags == code.metadata.tags == ["by-hand"]
