import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import cleaned_run, sonolex
from PIL import Image, ImageOps
from safetensors.torch import load_file

from sonolex.errors import InputError
from sonolex.model.bundle import read_bundle
from sonolex.model.encoder import encoder_file
from sonolex.model.pipeline import Pipeline
from sonolex.scans.framing import resize
from sonolex.study.birads_net.models import BiradsNet
from sonolex.study.cache import entry_name
from sonolex.study.carrilero.models import ATTENTION, BASELINES
from sonolex.study.cohort.table import LABELS, to_table
from sonolex.study.evaluation.metrics import with_reference
from sonolex.study.evaluation.statistics import estimate
from sonolex.study.hardware import device
from sonolex.study.loop import fit
from sonolex.study.networks.experiments import batch_source, train_models, usable_splits
from sonolex.study.networks.training import kept_source, train_and_predict
from sonolex.study.ours.learner import Learner
from sonolex.study.ours.plan import Plan
from sonolex.study.ours.view_cache import ViewCache
from sonolex.study.profile import Schedule, Search, load_profile

pytestmark = pytest.mark.slow

QUICK = {"first_paper": {"size": 98, "cached_views": 1, "epochs": 20}}


def jobs(run):
    return {path.name for path in (run.folder / "jobs").iterdir()}


def test_true_labels_are_learnt_and_shuffled_ones_are_not(tmp_path, phantoms):
    run = cleaned_run(tmp_path, phantoms, **QUICK)

    def score(metric):
        rows = with_reference(train_models(run, {"attention": ATTENTION}, ["five-fold"]).predictions, run.cohort)
        return estimate(rows, metric).value

    assert score("shape kappa") > 0.3
    cohort, nodules, chance = run.cohort.copy(), run.cohort.index[~run.cohort.normal], []
    for seed in range(3):
        run.cohort = cohort.copy()
        run.cohort.loc[nodules, LABELS] = (
            cohort.loc[nodules, LABELS].sample(frac=1, random_state=seed).set_axis(nodules)
        )
        chance.append([score("shape kappa"), score("AUC") - 0.5])
    assert np.mean(chance, axis=0).max() < 0.15  # below chance is no leak, and usual for small folds


def test_the_test_scans_labels_cannot_reach_the_predictions(tmp_path, phantoms):
    run = cleaned_run(tmp_path, phantoms, **QUICK)
    split = run.splits("five-fold")[0].within(run.cohort.index[~run.cohort.normal])
    for name in ("true", "false"):
        (tmp_path / name).mkdir()
        (source := batch_source(run, ATTENTION)).fill_caches()
        train_and_predict(source, split, None, tmp_path / name)
        run.cohort.loc[split.scans("test"), ["malignant", "shape"]] = 1.0, "round"
    assert (tmp_path / "true/predictions.csv").read_text() == (tmp_path / "false/predictions.csv").read_text()


def test_jobs_repeat_exactly_travel_between_runs_and_follow_every_change(tmp_path, phantoms):
    def train(name, data, **changes):
        (tmp_path / name).mkdir(exist_ok=True)
        run = cleaned_run(tmp_path / name, data, first_paper={"size": 66, "cached_views": 1, "epochs": 2} | changes)
        return run, train_models(run, {"mobilenet": BASELINES["mobilenet"]}, ["cv"]).predictions

    first, expected = train("first", phantoms)
    data = shutil.copytree(phantoms.parent, tmp_path / "elsewhere") / "data"
    second, again = train("second", data)
    pd.testing.assert_frame_equal(again, expected)

    shutil.rmtree(second.folder / "jobs"), shutil.rmtree(second.cache)
    assert "2 jobs" in sonolex("merge", first.folder, second.folder).stdout
    pd.testing.assert_frame_equal(train("second", data)[1], expected)
    assert jobs(second) == jobs(first) and not second.cache.exists()

    assert len(jobs(train("second", data, epochs=3)[0])) == 4
    manifest = data / "phantom-a/manifest.csv"
    manifest.write_text(manifest.read_text().replace("absent", "present"))
    assert len(jobs(train("second", data)[0])) == 6
    for split, count in (("test", 6), ("cv", 8)):  # the test part has no role in `cv`
        scan = second.scan(usable_splits(second, [split])[0].scans("test")[-1])
        ImageOps.mirror(Image.open(scan.path)).save(scan.path)
        assert len(jobs(train("second", data)[0])) == count


@pytest.mark.parametrize("model", [ATTENTION, BiradsNet()])
def test_the_paper_profiles_fine_tuning_at_a_small_size(tmp_path, phantoms, model):
    paper, small = load_profile("paper"), {"size": 66, "epochs": 1, "search": {}}
    recipes = {key: getattr(paper, key).model_dump(mode="json") | small for key in ("first_paper", "birads_net")}
    run = cleaned_run(tmp_path, phantoms, **recipes)
    source = batch_source(run, model)
    train_and_predict(source, run.splits("test")[0].within(to_table(source.scans[:24]).index), None, tmp_path)
    before, after = source.network().state_dict(), load_file(tmp_path / "weights.safetensors")
    for key in ["encoder.body.0.weight", *(["stem.convolution.weight"] if model is ATTENTION else [])]:
        assert 0 < (after[key] - before[key].cpu()).abs().max() < 0.01
    assert pd.read_csv(tmp_path / "predictions.csv").p_malignant.between(0, 1).all()


def test_each_split_keeps_the_settings_with_the_least_validation_loss(tmp_path, phantoms):
    search = {"skipped_blocks": [0, 1], "learning_rate": [0.0, 0.01]}
    run = cleaned_run(tmp_path, phantoms, first_paper={"size": 66, "cached_views": 1, "epochs": 8, "search": search})
    source, split = batch_source(run, BASELINES["mobilenet"]), usable_splits(run, ["test"])[0]
    source.fill_caches()
    train_and_predict(source, split, None, tmp_path)
    tried, kept = pd.read_csv(tmp_path / "search.csv"), kept_source(source, tmp_path)
    assert tried["validation loss"].nunique() == 4 and tried.kept.argmax() == tried["validation loss"].argmin()
    searched = (tmp_path / "predictions.csv").read_text()
    train_and_predict(kept.with_settings({"search": Search()}), split, None, tmp_path)
    assert (tmp_path / "predictions.csv").read_text() == searched
    assert len(batch_source(run, BASELINES["residual-attention"]).candidates) == 2  # it is one block


def test_the_last_block_learns_from_cached_features_as_it_would_in_the_whole_network(tmp_path, phantoms):
    recipe = {"size": 66, "cached_views": 1, "epochs": 1, "trained_blocks": 1, "encoder_learning_rate": 1e-4}
    run = cleaned_run(tmp_path, phantoms, birads_net=recipe)
    source = batch_source(run, BiradsNet("mobilenet"))
    source.fill_caches()
    train_and_predict(source, split := usable_splits(run, ["test"])[0], None, tmp_path)
    net, after = source.network().eval(), load_file(tmp_path / "weights.safetensors")
    changed = {
        key
        for key, before in net.encoder.body.state_dict().items()
        if (before.cpu() != after[f"encoder.body.{key}"]).any()
    }
    assert {key.removeprefix("blocks.").split(".")[0] for key in changed} == {"5", "6", "conv_head", "bn2"}
    net.load_state_dict(after)
    with torch.no_grad():
        whole = net.probabilities(net(source.crops(source.positions(split.scans("test")), augment=False)))
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "predictions.csv").p_malignant, whole["malignant"].cpu(), atol=0.03
    )
    with pytest.raises(InputError, match="trained_blocks must be below 5"):
        source.with_settings({"trained_blocks": 5}).fill_caches()


def test_a_model_that_the_profile_leaves_out_costs_nothing_and_has_its_reason(tmp_path, phantoms):
    run = cleaned_run(tmp_path, phantoms, left_out=["resnet"])
    results = train_models(run, {"resnet": BASELINES["resnet"]}, ["cv"])
    assert results.predictions.empty and "left_out" in results.not_run["resnet"] and not run.cache.exists()
    with pytest.raises(InputError, match="remove its notebook"):
        cleaned_run(tmp_path, phantoms, left_out=["attention"])


def test_a_new_scan_costs_only_its_own_features_and_changes_no_others(tmp_path, phantoms):
    run = cleaned_run(tmp_path, phantoms, first_paper={"size": 66}, sonolex={"scan_size": 56, "zoom_size": 56})
    whole, tokens = batch_source(run, BASELINES["mobilenet"]), ViewCache(run.profile.sonolex, 0, run.cache)
    written = []
    for scans in (whole.scans[1:6], whole.scans[:6]):
        replace(whole, scans=scans).fill_caches()
        tokens.fill(scans)
        written.append({(file, file.stat().st_mtime_ns) for file in run.cache.rglob("*.safetensors")})
    assert written[0] < written[1] and [len(files) for files in written] == [5 * 3, 6 * 3]
    anew = replace(whole, scans=whole.scans[:6], cache=tmp_path / "anew")
    anew.fill_caches()
    for ours, theirs in zip(whole.caches.values(), anew.caches.values(), strict=True):
        entry = entry_name(whole.scans[3])
        np.testing.assert_allclose(ours.read(entry, ["features"]), theirs.read(entry, ["features"]), atol=0.05)


def test_a_cohort_too_large_for_memory_gives_the_same_crops(tmp_path, phantoms, monkeypatch):
    source, index = batch_source(cleaned_run(tmp_path, phantoms), ATTENTION), torch.tensor([7, 2, 30])
    resident = source.crops(index, augment=False)
    monkeypatch.setattr("sonolex.study.networks.features.RESIDENT", 0)
    torch.testing.assert_close(replace(source).crops(index, augment=False), resident)


def test_the_rate_drops_then_training_stops_and_the_best_epoch_returns():
    net = torch.nn.Linear(1, 1, bias=False, device=device())
    net.forward = lambda x: x * net.weight  # which no precision rounds
    net.weight.data.zero_()
    net.loss = lambda output, target: (output - target).abs().mean()

    def batches(index, training):  # training pulls the weight towards 10, a step of 0.25 each epoch
        return (torch.ones(2, 1, device=device()),), torch.tensor(10 if training else 0.5, device=device())

    schedule = Schedule(epochs=50, batch=2, learning_rate=0.25, reduce_after=2, stop_after=4)
    history = fit(net, batches, torch.arange(2), torch.arange(2), schedule)
    assert list(history.validation) == pytest.approx([0.25, 0, 0.25, 0.5, 0.525, 0.55], abs=1e-5)
    assert net.weight.item() == pytest.approx(0.5)


def test_a_bundle_answers_as_its_networks_did_in_training(tmp_path, phantoms):
    learning = {"epochs": 1, "batch": 8, "learning_rate": 1e-3, "pasted": 0.5}
    settings = {"scan_size": 56, "zoom_size": 56, "views": 7, "finder": learning, "outliner": learning}
    run = cleaned_run(tmp_path, phantoms, sonolex=settings)
    (jobs,) = (plan := Plan(run)).carry_out(run.splits("final"))
    locator = Pipeline.load(read_bundle(jobs.describer.folder / "bundle"), encoder_file()).locator
    scan = run.scan("phantom-a/001.png")
    ((grey, window),) = plan.views.pictures(scan, 1)
    for part, picture in {"finder": resize(grey, 56, 56), "outliner": window.cut(grey, 56)}.items():
        seen = plan.views.read(scan, part, slice(1))
        learnt = Learner.trained(part, jobs.heads[part].folder).chances(seen.tokens, seen.small)
        tokens, chances = getattr(locator, part)(picture, mirror=False)
        assert abs(tokens - seen.tokens).mean() < 0.5
        np.testing.assert_allclose(chances, learnt[0], atol=0.05)
