"""Whole studies on cohorts that lack most of what the public data has, and a study that is killed."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest
from conftest import ROOT, sonolex, write_profile

from sonolex.files import file_digest
from sonolex.study.cohort.phantoms import write_phantoms

pytestmark = pytest.mark.slow

BRIEF = {"epochs": 1, "size": 66, "cached_views": 1}
SLOW = ["resnet", "densenet", "mobilenet", "residual-attention", "birads-net-resnet", "birads-net-efficientnet"]


def without_notebook_10(folder):
    """A folder to run the study in. That notebook reads nothing of a run."""
    shutil.copytree(ROOT / "notebooks", folder / "notebooks", ignore=shutil.ignore_patterns("10_*"))
    return folder


def own_study(folder, columns):
    """Eight patients with these columns, and an external set with only its pathology."""
    write_phantoms(data := folder / "data", 12, seed=3)
    own, external = (pd.read_csv(data / f"phantom-{source}/manifest.csv") for source in "ab")
    own[["image", "patient", *columns]].to_csv(data / "phantom-a/manifest.csv", index=False)
    external = external.loc[~external.image.str.contains("copy"), ["image", "patient", "pathology"]]
    external.assign(use="external").to_csv(data / "phantom-b/manifest.csv", index=False)
    before = {file: file_digest(file) for file in data.rglob("*.*")}
    profile = write_profile(folder / "p.yaml", yolo={"epochs": 1}, first_paper=BRIEF, birads_net=BRIEF, left_out=SLOW)
    done = sonolex(
        "reproduce", "--profile", profile, "--data", data, "--out", folder / "run", cwd=without_notebook_10(folder)
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert {file: file_digest(file) for file in data.rglob("*.*")} == before
    return done.stdout, folder / "run/report"


def test_a_few_patients_without_descriptors_and_an_external_set(tmp_path):
    said, report = own_study(tmp_path, ["mask", "pathology"])
    assert "needs scans that have both descriptors and a category" in said
    rows = pd.read_csv(report / "predictions.csv.gz")
    assert rows["shape"].isna().all() and rows.p_malignant[rows.model == "attention"].notna().any()
    assert set(rows.protocol[rows.source == "phantom-b"]) == {"external"}
    assert "Phantoms: made from" not in (report / "index.html").read_text()

    assert sonolex("publish", report.parent, site := tmp_path / "site").returncode == 0
    for name in ("overlay-examples", "augmentation", "attention-steps", "sonolex-failures"):
        assert (site / f"figures/{name}.png").read_bytes() != (report / f"figures/{name}.png").read_bytes()
    for page in ("01_data_cleaning", "03_attention_model", "08_sonolex_model"):
        text = (site / f"{page}.html").read_text()
        assert all("on PHANTOMS" in title for title in re.findall(r'alt="([^"]*(?:From a|From p|worst)[^"]*)', text))
        assert "on PHANTOMS" in text and "on PHANTOMS" not in (report / f"{page}.html").read_text()


def test_a_cohort_without_masks_says_what_it_skipped(tmp_path):
    said, report = own_study(tmp_path, ["shape", "pathology"])
    assert "YOLO needs scans with masks or boxes" in said
    assert "YOLO needs scans" in (report / "02_yolo_detection.html").read_text()
    assert "irregular" in (report / "tables/label-counts.csv").read_text()


def test_a_killed_study_keeps_its_report_and_resumes_to_the_same_results(study, tmp_path):
    run = shutil.copytree(study, tmp_path / "run")
    for job in [*run.glob("jobs/attention_*"), *run.glob("jobs/sonolex*five-fold-0-0*")]:
        shutil.rmtree(job)
    command = [sys.executable, "-c", "from sonolex.cli import main; main()", "reproduce", "--out", run]
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL) as process:
        while not any(run.glob("jobs/attention_*")):
            assert process.poll() is None
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGKILL)
    table = "report/predictions.csv.gz"
    assert (run / table).read_bytes() == (study / table).read_bytes()
    (run / table).unlink()
    assert sonolex("reproduce", "--out", run, cwd=without_notebook_10(tmp_path)).returncode == 0
    pd.testing.assert_frame_equal(pd.read_csv(run / table), pd.read_csv(study / table))
