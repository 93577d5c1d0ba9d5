"""`sonolex describe` on folders, and what it does to the files that it is told to write."""

import csv
import importlib
import io
import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import sonolex
from PIL import Image
from pypdf import PdfReader
from test_scans import GREY, region, write_dicom

import sonolex as library
from sonolex.description.batch import describe_files
from sonolex.study.cohort.phantoms import draw_labels, draw_scan

HOSTILE = "=1+1 <b>&é.png"


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.fixture
def scan(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    return tmp_path / "a.png"


@pytest.mark.slow
def test_the_command_offline_on_a_folder_with_a_bad_file(tmp_path, offline):
    Image.fromarray(GREY).save(tmp_path / HOSTILE)
    (tmp_path / "broken.png").write_bytes((tmp_path / HOSTILE).read_bytes()[:2000])
    identity = {"PatientName": "Secret^Jane", "PatientID": "Secret17", "InstitutionName": "Secret Clinic"}
    write_dicom(tmp_path / "IM1", GREY, SequenceOfUltrasoundRegions=region(379, 299), **identity)
    done = sonolex("describe", ".", "--json", "--csv", "out.csv", "--html", "out.html", cwd=tmp_path, env=offline)

    assert done.returncode == 1 and "broken.png" in done.stderr and "Traceback" not in done.stderr
    picture, dicom = map(json.loads, done.stdout.splitlines())
    assert picture == library.describe(GREY).to_dict() | {"image": HOSTILE}
    assert dicom["p_malignant"] == picture["p_malignant"]
    left, top, right, bottom = dicom["nodules"][0]["box"]
    assert dicom["nodules"][0]["size_mm"] == pytest.approx([(right - left) / 10, (bottom - top) / 10])
    table, page = ((tmp_path / name).read_text("utf-8-sig") for name in ("out.csv", "out.html"))
    assert [row["image"] for row in rows(tmp_path / "out.csv")] == [f"'{HOSTILE}", "IM1", "broken.png"]
    assert "&lt;b&gt;&amp;é" in page and "<b>&é" not in page and page.count("<polygon") == 2
    assert "Secret" not in done.stdout + done.stderr + table + page
    assert not (tmp_path / offline["CONNECTIONS"]).read_text()


def test_every_entry_of_a_folder_is_described_or_named(tmp_path, scan, capsys):
    importlib.import_module("sonolex.study.carrilero.yolo")  # as a first-paper bundle does; ultralytics patches Pillow
    (export := tmp_path / "export").mkdir()
    (linked := tmp_path / "elsewhere").mkdir()
    for path, kind in {export / "bare": "PNG", export / "b.jfif": "JPEG", linked / "c.webp": "WEBP"}.items():
        Image.fromarray(GREY).save(path, kind)
    (export / "link").symlink_to(linked)
    (export / "loop").symlink_to(export)
    for modality in ("MG", "MR", "SR"):
        write_dicom(export / modality, GREY, Modality=modality, SOPClassUID="1.2.840.10008.5.1.4.1.1.7")
    for name in ("notes.txt", ".hidden.png"):
        (export / name).write_text("words")
    Image.new("L", (200, 200)).save(export / "black.png")

    assert describe_files([export], as_json=True) == 0
    printed = capsys.readouterr()
    assessed = [Path(line["image"]).name for line in map(json.loads, printed.out.splitlines()) if line["assessed"]]
    assert assessed == ["b.jfif", "bare", "c.webp"] and "3 described, 0 failed, 7 passed over" in printed.err
    assert all(str(export / name) in printed.err for name in ("loop", "MG", "MR", "SR", "notes.txt", "black.png"))
    (export / "clip.mp4").write_bytes(b"\0\0\0 ftypisom")
    assert describe_files([export]) == 1 and "export a still" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["a.png", "manifest.xlsx", "manifest.csv", "thesis.html", "IM1"])
@pytest.mark.parametrize("option", ["csv_file", "html_file"])
def test_results_replace_nobody_elses_file(tmp_path, scan, name, option):
    with (tmp_path / name).open("ab") as file:
        file.write(b"image,patient\r\n")
    before = (tmp_path / name).read_bytes()
    with pytest.raises(library.InputError, match=name):
        describe_files([scan], **{option: tmp_path / name})
    assert (tmp_path / name).read_bytes() == before


def test_earlier_results_give_way_only_to_results_and_keep_their_mode(tmp_path, scan):
    outputs = {"csv_file": tmp_path / "out.csv", "html_file": tmp_path / "out.html"}
    describe_files([scan], **outputs)
    before = [path.read_bytes() for path in outputs.values()]
    outputs["csv_file"].chmod(0o600)
    assert describe_files([tmp_path / "mistyped.png"], **outputs) == 1
    assert [path.read_bytes() for path in outputs.values()] == before
    describe_files([scan, scan], **outputs)
    assert len(rows(outputs["csv_file"])) == 2 and outputs["csv_file"].stat().st_mode & 0o777 == 0o600


@pytest.mark.slow
@pytest.mark.parametrize(("stop", "earlier"), [(signal.SIGINT, False), (signal.SIGTERM, True), (None, False)])
def test_an_interruption_or_a_closed_pipe_keeps_the_finished_rows(tmp_path, scan, stop, earlier):
    if earlier:
        describe_files([scan], csv_file=tmp_path / "out.csv")
    command = [Path(sys.executable).with_name("sonolex"), "describe", *[scan] * 12, "--json", "--csv", "out.csv"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        for _ in range(2):
            process.stdout.readline()
        process.send_signal(stop) if stop else process.stdout.close()
        assert b"Traceback" not in process.stderr.read()
    kept = rows(tmp_path / ("out-interrupted-1.csv" if earlier else "out.csv"))
    assert 2 <= len(kept) < 12 and process.returncode if stop else len(kept) == 12
    assert not earlier or len(rows(tmp_path / "out.csv")) == 1
    assert not any(tmp_path.glob(".*"))


def test_the_page_lists_the_worst_scan_first_fits_a_phone_and_prints_a_sheet_for_each(tmp_path, browser):
    rng = np.random.default_rng(4)
    worse = draw_scan(rng, draw_labels(rng, True))[0]
    screens = {"a.png": GREY, "b.png": worse, "c.png": np.hstack([GREY, np.zeros((300, 12), np.uint8), GREY])}
    for name, pixels in screens.items():
        Image.fromarray(pixels).save(tmp_path / name)
    describe_files([tmp_path / name for name in screens], html_file=tmp_path / "out.html")
    tab = browser.new_page(viewport={"width": 390, "height": 800})
    tab.goto((tmp_path / "out.html").as_uri())
    first = tab.locator("td a").first
    assert first.inner_text().endswith("b.png") and "b.png" in tab.locator(first.get_attribute("href")).text_content()
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    overview, *sheets = (sheet.extract_text() for sheet in PdfReader(io.BytesIO(tab.pdf(format="A4"))).pages)
    assert "Key to the reasons" in overview and [sheet.count("Nodule ") for sheet in sheets] == [1, 1, 2]
    for name, sheet in zip(screens, sheets, strict=True):
        assert name in sheet.replace("\n", "") and "For research only" in sheet and "management" in sheet
