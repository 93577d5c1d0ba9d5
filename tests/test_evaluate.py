"""Evaluating a bundle on a user's scans, and adapting it to them."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from conftest import sonolex, table_of
from PIL import Image
from sklearn import metrics

from sonolex import InputError, describe
from sonolex.description.loading import load_assessor
from sonolex.model import seen
from sonolex.model.bundle import SHIPPED, read_bundle
from sonolex.study.cohort.phantoms import draw_labels, draw_scan, example_phantom
from sonolex.study.cohort.record import CohortScan
from sonolex.study.cohort.sources import read_sources
from sonolex.study.own import refitting, reporting
from sonolex.study.own.adaptation import Adaptation
from sonolex.study.own.evaluation import Evaluation
from sonolex.study.own.figures import roc_figure
from sonolex.study.own.predicting import Predicted, beside_reference, with_patients
from sonolex.study.own.prose import cautions, methods_paragraph


def made_up(count=120, **labels):
    """Predictions for three scans of each patient, with a reader and another model."""
    rng = np.random.default_rng(0)
    truth = np.repeat(rng.random(count // 3) < 0.4, 3)
    scans = ({"patient": str(i // 3), "malignant": bool(truth[i]), "age": 30.0 + i / 3} | labels for i in range(count))
    cohort, model = with_patients(table_of(*scans)), load_assessor().settings
    p = (1 / (1 + np.exp(2 - 3 * truth - rng.normal(0, 3, count)))).round(2)
    category = pd.cut(p, [-1, 0.1, 0.5, 1], labels=["3", "4A", "4C"]).astype(str)
    rows = pd.DataFrame({"scan": cohort.index, "p_malignant": p, "scan category": category, "nodules": 1})
    rows = rows.assign(refused=False, marked=False, seen=False).to_dict("records")
    further = {
        "call: Ann": (truth + rng.normal(0, 0.5, count) > 0.5) * 1.0,
        "score: net": truth + rng.normal(0, 1, count),
    }
    further = pd.DataFrame(
        further | {"room": rng.choice(["a", "A", "b"], count), "name": "Mrs " + cohort.patient}, cohort.index
    )
    return Evaluation(Predicted(cohort, further, {}, beside_reference(rows, cohort, model), model), 0.9, 300)


def test_the_figures_agree_with_scikit_learn_by_scan_and_by_patient():
    evaluation = made_up()
    scans = evaluation.rows.join(evaluation.predicted.further, on="scan")
    numbers = ["malignant_true", "p_malignant", "rank", "call: Ann", "score: net"]
    summary = evaluation.summary()
    for unit, rows, own in (
        ("scan", scans, summary),
        ("patient", scans.groupby("group")[numbers].max(), summary["by_patient"]),
    ):
        truth, points = rows.malignant_true, evaluation.operating_points.loc[unit]
        assert own["auc"] == pytest.approx(metrics.roc_auc_score(truth, rows.p_malignant))
        assert own["auc_low"] <= own["auc"] <= own["auc_high"]
        assert own["brier"] == pytest.approx(metrics.brier_score_loss(truth, rows.p_malignant))
        assert own["others"]["net"]["auc"] == pytest.approx(metrics.roc_auc_score(truth, rows["score: net"]))
        ann = [own["others"]["Ann"][name] for name in ("specificity", "sensitivity")]
        assert ann == pytest.approx(metrics.recall_score(truth, rows["call: Ann"], average=None))
        precision, recall, *_ = metrics.precision_recall_fscore_support(truth, rows["rank"] >= 4)
        assert [figure.value for figure in points.loc["category 4C"][:4]] == pytest.approx(
            [*recall[::-1], *precision[::-1]]
        )
        false, true, _ = metrics.roc_curve(truth, rows.p_malignant, drop_intermediate=False)
        assert points.specificity.iloc[-1].value == pytest.approx(1 - false[true >= 0.9].min())
        gap = evaluation.paired_tests.difference[unit, "Ann", "specificity, at their sensitivity"]
        assert gap.value == pytest.approx(1 - false[true >= ann[1] - 1e-9].min() - ann[0])


def test_kappa_agrees_with_scikit_learn_with_and_without_the_missed_nodules():
    evaluation, rng = made_up(), np.random.default_rng(1)
    rows, truth = evaluation.rows, rng.choice(["oval", "round", "irregular"], 120)
    rows["found"], rows["shape_true"] = rng.random(120) < 0.9, truth
    rows["shape"] = pd.Series(np.where(rng.random(120) < 0.7, truth, "oval")).where(rows.found)
    kappas = [metrics.cohen_kappa_score(own.shape_true, own["shape"].fillna("")) for own in (rows, rows[rows.found])]
    assert [figure.value for figure in evaluation.agreement.loc["shape"][1:]] == pytest.approx(kappas)


def test_finding_every_cancer_still_has_an_interval_which_counts_patients():
    evaluation = made_up()
    patients = evaluation.units["patient"].malignant_true.sum()
    assert evaluation.operating_points.sensitivity["scan", "category 3"] == (1, 0.025 ** (1 / patients), 1)


def test_columns_with_few_values_are_subgroups_and_others_on_request():
    evaluation = made_up()
    table = evaluation.subgroups()
    assert table.groupby("column").size().to_dict() == {"age": 3, "room": 2} and table.n.sum() == 240
    assert "pathology" in evaluation.subgroups(["Pathology"]).index
    with pytest.raises(InputError, match="no column 'ward'.*room"):
        evaluation.subgroups(["ward"])


def test_without_pathology_there_is_still_a_summary():
    evaluation = made_up(malignant=None)
    assert evaluation.summary()["auc"] is None and evaluation.operating_points.empty
    assert "no pathology" in cautions(evaluation)[0] and len(evaluation.subgroups())


@pytest.mark.parametrize("labels", [{"malignant": None}, {"malignant": False}, {"malignant": None, "normal": True}])
def test_every_table_copes_without_cancers(labels):
    evaluation = made_up(30, **labels)
    tables = [evaluation.discrimination, evaluation.operating_points, evaluation.cancer_rates, evaluation.rivals]
    assert {table.empty for table in [*tables, evaluation.paired_tests]} == {labels == {"malignant": None}}
    assert len(evaluation.finding) and evaluation.agreement.empty and roc_figure(evaluation) is None
    assert evaluation.summary()["auc"] is None and "10 patients" in methods_paragraph(evaluation)


def write_clinic(folder, count, **columns):
    folder.mkdir(exist_ok=True)
    rng, rows = np.random.default_rng(7), []
    for number in range(count):
        grey, mask = draw_scan(rng, labels := draw_labels(rng, number % 2 == 0))[:2]
        Image.fromarray(grey).save(folder / f"Roe{number}.png")
        Image.fromarray(mask > 0).save(folder / f"Roe{number}-mask.png")
        diagnosis = "benign" if number % 2 else "malignant"
        rows.append((f"Roe{number}.png", f"Roe{number}-mask.png", f"Roe{number}", diagnosis, labels["shape"]))
    table = pd.DataFrame(rows, columns=["image", "mask", "patient", "pathology", "shape"]).assign(**columns)
    table.to_csv(folder / "manifest.csv", index=False)
    return table


def test_calls_and_scores_are_read_as_people_write_them_or_refused(tmp_path):
    write_clinic(tmp_path, 4, **{"Call:Ann": ["BI-RADS 4", "B", "n/a", "3"], "score: net": ["0,5", "-2", "12%", ""]})
    further = read_sources(tmp_path).further.fillna(9)
    assert further.to_dict("list") == {"call: Ann": [1, 0, 9, 0], "score: net": [0.5, -2, 0.12, 9]}
    write_clinic(tmp_path, 2, **{"call: Ann": ["1", "maybe"], "score: net": ["high", "1"]})
    with pytest.raises(InputError, match="(?s)row 2.*category or a code.*not a number.*row 3.*no call"):
        read_sources(tmp_path)


def test_a_picture_is_known_again_after_resizing_and_compression():
    grey, rng = example_phantom(), np.random.default_rng(0)
    stored = seen.as_stored([seen.picture_hash(grey)])
    copy = cv2.imdecode(cv2.imencode(".jpg", cv2.resize(grey, None, fx=0.7, fy=0.7))[1], cv2.IMREAD_GRAYSCALE)
    assert seen.is_among(seen.picture_hash(copy), stored)
    assert not seen.is_among(seen.picture_hash(draw_scan(rng, draw_labels(rng, False))[0]), stored)
    assert len(read_bundle(SHIPPED).weights[seen.KEY]) >= 0.99 * sum(load_assessor().settings.trained_on.scans.values())


@pytest.mark.parametrize("command", [reporting.adapt, lambda *paths: reporting.evaluate(*paths, by=[], sensitivity=1)])
def test_no_command_writes_into_its_data_or_a_users_folder(tmp_path, command):
    (data := tmp_path / "data").mkdir()
    bundle = shutil.copytree(SHIPPED, tmp_path / "bundle")
    for out, model, cause in (
        (data / "out", None, "never written"),
        (bundle, bundle, "never written"),
        (bundle, None, "did not make"),
    ):
        with pytest.raises(InputError, match=cause):
            command(data, out, model)


def test_recalibration_mends_a_known_shift_and_descriptors_follow_new_labels():
    model, rng = load_assessor().pipeline, np.random.default_rng(0)
    typical, record = describe(example_phantom()).nodules[0].evidence, CohortScan(path=Path())
    evidence = (typical / 3 + rng.normal(0, 0.4, (300, len(typical)))).astype(np.float32)
    before = np.array([refitting.log_odds_of(model, own) for own in evidence])
    cancers = rng.random(300) < 1 / (1 + np.exp(-before - 2))
    looks = [
        refitting.Look(replace(record, malignant=bool(cancer), labels={"halo": "present"}), [own], 0, 1)
        for own, cancer in zip(evidence, cancers, strict=True)
    ]
    after = np.array([refitting.log_odds_of(refitting.recalibrated(model, looks), own) for own in evidence[:8]])
    assert (after - before[:8]).mean() == pytest.approx(2, abs=0.5) and (after.argsort() == before[:8].argsort()).all()
    old, new = (own.readout.read(typical) for own in (model, refitting.with_descriptor(model, looks, "halo")))
    assert (
        new.chances["halo"]["present"] > 10 * old.chances["halo"]["present"]
        and new.chances["shape"] == old.chances["shape"]
    )


def test_too_few_scans_are_refused(tmp_path):
    write_clinic(tmp_path, 3)
    with pytest.raises(InputError, match="3 scan.* too few"):
        Adaptation.of(tmp_path)


@pytest.mark.slow
def test_a_bundle_is_adapted_and_then_evaluated_by_the_commands(tmp_path, offline):
    data, bundle, out = tmp_path / "Ward Seven", tmp_path / "bundle", tmp_path / "out"
    table = write_clinic(data, 20, **{"call: =Ann<b>": "4A"})
    done = sonolex("adapt", data, "--out", bundle, env=offline)
    assert done.returncode == 0 and all(step in done.stdout for step in ("finder", "shape", "recalibration")), (
        done.stderr
    )
    stored = b"".join(file.read_bytes() for file in bundle.rglob("*.*"))
    assert not any(private.encode() in stored for private in ("Roe1", "Ward Seven", str(tmp_path)))
    assert describe(example_phantom(), bundle).nodules[0].margin  # although the data has none

    Image.new("L", (200, 200), 90).save(data / "blank.png")
    table = pd.concat([table[:6], pd.DataFrame([{"image": "blank.png", "patient": "x", "pathology": "normal"}])])
    table.to_csv(data / "manifest.csv", index=False)
    (out / "tables").mkdir(parents=True)
    (out / "evaluation.json").write_text('{"files": ["tables/old.csv"]}')
    (out / "tables/old.csv").touch(), (out / "notes.txt").touch()
    done = sonolex("evaluate", data, "--out", out, "--model", bundle, env=offline)
    assert "trained on 6 of these 7" in done.stderr and "1 scan(s) were refused" in done.stderr
    summary, rows = json.loads((out / "summary.json").read_text()), pd.read_csv(out / "predictions.csv")
    assert list(rows.p_malignant[:6]) == [describe(data / image, bundle).p_malignant for image in table.image[:6]]
    assert summary["auc"] == pytest.approx(metrics.roc_auc_score(table.pathology == "malignant", rows.p_malignant))
    assert summary["scans"] == 7 and summary["others"]["=Ann<b>"]["sensitivity"] == 1
    assert "=Ann<b>" not in (out / "index.html").read_text() and ",=Ann" not in (out / "tables/others.csv").read_text()
    assert all(
        (out / name).exists() for name in ("figures/roc.pdf", "tables/agreement.tex", "methods.txt", "notes.txt")
    )
    assert not (out / "tables/old.csv").exists()
