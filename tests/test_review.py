"""Labelling scans: what is saved and when, and the widget in JupyterLab."""

import os
import re
import secrets
import socket
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect
from test_evaluate import write_clinic

import sonolex
from sonolex.study.cohort.phantoms import example_phantom
from sonolex.study.cohort.sources import read_sources
from sonolex.study.cohort.table import scan_records


@pytest.fixture
def scans(tmp_path):
    (folder := tmp_path / "scans").mkdir()
    for name, pixels in (("a", example_phantom()), ("b", example_phantom()[:, ::-1])):
        Image.fromarray(pixels).save(folder / f"{name}.png")
    return folder


def sitting(folder, reader="Ann", **options):
    return sonolex.review(folder, reader, **{"in_order": True} | options).session


def manifest(scans):
    return pd.read_csv(scans.with_name("scans-labels") / "manifest.csv", dtype=str).fillna("")


def test_only_what_is_accepted_becomes_a_label_and_undo_takes_it_back(scans):
    ann = sitting(scans)
    ann.label("margin", "angular & spiculated")
    ann.forward()
    assert not any(scans.parent.rglob("manifest*"))

    ann = sitting(scans)  # with the unfinished scan
    assert "spiculated margin" in ann.view()["findings"][0]["answer"]
    ann.draw_box([[250, 180], [330, 240]])
    ann.label("shape", "round")
    ann.select(0)
    ann.label("category", "4C")
    ann.accept()
    [row], [scan] = manifest(scans).to_dict("records"), scan_records(read_sources(ann.labels.folder).cohort)
    assert (row["reader"], row["review"], row["changed"]) == ("Ann", "assisted", "count margin")
    assert row["accepted"].startswith("outline shape") and "shape: round" in row["further nodules"]
    assert (scan.labels["margin"], scan.labels["angular"], scan.labels["category"]) == ("spiculated", 1, "4C")
    assert len(scan.boxes) == 2 and list(scan.box) == sonolex.describe(scans / "a.png").nodules[0].box

    ann.undo()
    assert manifest(scans).empty and not any(ann.labels.folder.rglob("*.png")) and ann.view()["done"] == 0
    assert sorted(file.name for file in scans.iterdir()) == ["a.png", "b.png"]


def test_two_readers_and_the_users_own_columns_all_stay(scans):
    ann, ben = sitting(scans), sitting(scans, "Ben", blind=True)
    ann.accept()
    edited = manifest(scans).assign(pathology="benign", **{"score: net": "-1,5"})
    edited.to_csv(ann.labels.folder / "manifest.csv", sep=";", index=False, encoding="cp1252")
    assert ben.view()["findings"] == []
    with pytest.raises(sonolex.InputError, match="mark the scan normal"):
        ben.accept()
    ben.draw_box([[100, 100], [200, 170]])
    assert ben.view()["findings"][0]["labels"] == {} and not ben.view()["findings"][0]["answer"]
    ben.name_patient("=Zoë")
    ben.accept()
    ben.mark_normal()
    ben.accept()
    ann.back()
    ann.label("halo", "present")
    ann.accept()
    sources = read_sources(ann.labels.folder)
    assert sources.cohort.normal.tolist() == [False, True] and sources.cohort.malignant.iloc[0] == 0
    assert sources.further["score: net"].iloc[0] == -1.5 and sources.cohort.patient.iloc[0] == "'=zoë"
    assert sorted(manifest(scans).review) == ["assisted", "blind", "blind"]


def test_a_folders_own_manifest_is_carried_over_and_left_as_it_is(tmp_path):
    write_clinic(scans := tmp_path / "scans", 3)
    before = (scans / "manifest.csv").read_bytes()
    ann = sitting(scans)
    assert (ann.view()["scans"], ann.view()["patient"]) == (3, "Roe0")  # and not its masks
    ann.accept()
    cohort = read_sources(tmp_path).cohort
    assert cohort.malignant.tolist() == [1, 0, 1] and "masks/ann" in cohort.masks.iloc[0]
    assert (scans / "manifest.csv").read_bytes() == before


def test_the_least_certain_scan_comes_next(tmp_path):
    write_clinic(scans := tmp_path / "scans", 4)
    ann = sitting(scans, in_order=False)
    doubts = {scan: ann.suggestions.of(scan).doubt for scan in ann.scans if scan != ann.path}
    ann.accept()
    assert ann.path == max(doubts, key=doubts.get)


def test_bad_input_is_refused(scans, tmp_path):
    for options, cause in (({"out": scans / "out"}, "never written"), ({"out": tmp_path}, "did not make")):
        with pytest.raises(sonolex.InputError, match=cause):
            sitting(scans, **options)
    (scans / "0.png").write_bytes((scans / "a.png").read_bytes()[:200])
    ann = sitting(scans, blind=True)
    with pytest.raises(sonolex.InputError, match="cannot be read"):
        ann.mark_normal()
    ann.forward()
    with pytest.raises(sonolex.InputError, match="too small"):
        ann.draw_box([[5, 5], [200, 6]])


@pytest.fixture
def lab(scans, tmp_path):
    """The address of a notebook in a JupyterLab of its own."""
    cell = nbformat.v4.new_code_cell("import sonolex\nsonolex.review('scans', 'Ann', in_order=True)")
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=[cell], metadata=kernel), tmp_path / "label.ipynb")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, token = free.getsockname()[1], secrets.token_hex()
    command = [Path(sys.executable).with_name("jupyter-lab"), "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    command += [f"--port={port}", "--LabApp.extension_manager=readonly", "--LabApp.news_url=None"]
    command += ["--ServerApp.port_retries=0", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    places = dict.fromkeys(["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"], str(tmp_path / "settings"))
    options = {"cwd": tmp_path, "env": os.environ | places | {"JUPYTER_TOKEN": token}, "text": True}
    with subprocess.Popen(command, stderr=subprocess.PIPE, **options) as server:
        next(line for line in server.stderr if "is running at" in line)
        yield f"http://127.0.0.1:{port}/doc/tree/label.ipynb?token={token}"
        server.terminate()
        server.communicate()


def drag(tab, start, end):
    """Between two points of the scan."""
    place = "(svg, [x, y]) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()).toJSON()"
    start, end = (tab.locator(".sonolex-review svg").evaluate(place, point) for point in (start, end))
    tab.mouse.move(start["x"], start["y"])
    tab.mouse.down()
    tab.mouse.move(end["x"], end["y"], steps=3)
    tab.mouse.up()


def run_the_cell(tab):
    tab.get_by_text(re.compile(r"\| Idle")).wait_for()
    tab.locator(".jp-Cell .cm-content").first.click()
    tab.keyboard.press("Control+Enter")


@pytest.mark.slow
def test_a_reader_draws_corrects_restarts_the_kernel_and_finds_the_work_again(lab, scans, browser):
    expect.set_options(timeout=60_000)
    tab = browser.new_page(viewport={"width": 1400, "height": 1000})
    tab.set_default_timeout(60_000)
    tab.goto(lab)
    run_the_cell(tab)
    widget = tab.locator(".sonolex-review")
    spiculated, nodules = widget.get_by_role("button", name="spiculated"), widget.locator(".nodule")
    spiculated.click()
    expect(widget.locator(".answer")).to_contain_text("with a spiculated margin")
    left, top, right, bottom = sonolex.describe(scans / "a.png").nodules[0].box
    outline = nodules.get_attribute("points")
    drag(tab, [right - 1, (top + bottom) / 2], [right + 25, (top + bottom) / 2])
    expect(nodules).not_to_have_attribute("points", outline)
    drag(tab, [260, 190], [330, 240])
    expect(nodules).to_have_count(2)
    tab.keyboard.press("Delete")
    expect(nodules).to_have_count(1)
    tab.keyboard.press("z")
    expect(nodules).to_have_count(2)
    tab.keyboard.press("Enter")
    expect(widget).to_contain_text("1 of 2 done")
    tab.keyboard.press("n")
    expect(widget).to_contain_text("Normal: no nodule")

    tab.locator(".lm-MenuBar").get_by_text("Kernel").click()
    tab.locator(".lm-Menu [data-command='kernelmenu:restart-and-clear']").click()
    with tab.expect_response("**/restart*"):
        tab.locator(".jp-Dialog .jp-mod-accept").click()
    expect(widget).to_have_count(0)
    run_the_cell(tab)
    expect(widget).to_contain_text(re.compile("b.png.*not accepted yet.*1 of 2 done.*Normal: no nodule"))
    widget.get_by_role("button", name="Back").click()
    expect(nodules).to_have_count(2)
    expect(spiculated).to_have_attribute("aria-pressed", "true")
    [scan] = scan_records(read_sources(scans.with_name("scans-labels")).cohort)
    assert scan.labels["margin"] == "spiculated" and len(scan.boxes) == 2 and scan.box[2] > right + 15
    assert scan.boxes[1] == pytest.approx((260, 190, 330, 240), abs=15)
