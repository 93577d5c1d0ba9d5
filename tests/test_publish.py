"""What a published site may show."""

import json
import re
import shutil

import nbformat
import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, sonolex
from PIL import Image

from sonolex.study.cohort.phantoms import draw_labels, draw_scan
from sonolex.study.report import redaction, tables
from sonolex.study.report.runner import execute
from sonolex.study.report.site import publish

pytestmark = pytest.mark.slow

WITH_SCANS = {"conflicting-copies", "overlay-examples", "yolo-gallery", "yolo-crops", "augmentation"}
WITH_SCANS |= {
    "attention-maps",
    "birads-net-input",
    "attributions",
    "sonolex-failures",
    "attention-steps",
    "sonolex-steps",
}
OWN_SCANS = "10_describe_your_scans"


def everything_in(site):
    files = [file for file in site.rglob("*") if file.is_file() and file.suffix not in (".png", ".pdf", ".gz")]
    return "".join(file.read_text() for file in files) + pd.read_csv(site / "predictions.csv.gz").to_csv()


def figures(site):
    return {file.stem for file in (site / "figures").iterdir()}


@pytest.fixture
def report(study, tmp_path):
    return shutil.copytree(study / "report", tmp_path / "run/report")


def test_a_published_site_of_private_data_has_no_scan_name_or_path(study, report, tmp_path):
    record = json.loads((report / "site.json").read_text())
    record["settings"]["weights"] = {"vgg19": str(study / "vgg19.pt")}
    (report / "site.json").write_text(json.dumps(record | {"phantoms": False}))  # as if these were patients
    assert sonolex("publish", tmp_path / "run", site := tmp_path / "site", "--with-scans").returncode == 0
    assert figures(site) == figures(report)
    shutil.copytree(report, site, dirs_exist_ok=True)  # with its executed notebooks
    (site / "CNAME").write_text("ours")

    assert sonolex("publish", tmp_path / "run", site).returncode == 0
    text = everything_in(site)
    assert not re.search(r"\d{3}(-\w+)?\.png", text) and str(study.parents[1]) not in text and str(ROOT) not in text
    assert figures(site) == figures(report) - WITH_SCANS and not any(site.rglob("*.ipynb"))
    assert text.count("data:image/png") == len(figures(site)) + 1  # the abstract repeats one
    assert text.count("data:image/jpeg") == 3  # notebook 10's phantoms
    assert (site / "CNAME").read_text() == "ours"
    assert "did not make it" in sonolex("publish", tmp_path / "run", tmp_path).stderr


def test_a_users_scan_in_a_phantom_run_stays_private(study, report, tmp_path):
    (scan := tmp_path / "Ward Seven/Jane Roe.png").parent.mkdir()
    Image.fromarray(draw_scan(rng := np.random.default_rng(4), draw_labels(rng, True))[0]).save(scan)
    notebook = nbformat.read(ROOT / f"notebooks/{OWN_SCANS}.ipynb", 4)
    for cell in notebook.cells:
        cell.source = cell.source.replace("scan = example", f"scan = {str(scan)!r}  # Mrs Roe")
        cell.source = cell.source.replace("name), 100)", "name), 4)")
    notebook.cells += [
        nbformat.v4.new_markdown_cell("Seen in /srv/Ward/Roe_1.dcm ![](data:image/jpeg;base64,AAAA)"),
        nbformat.v4.new_code_cell("page.say(f'Read {scan}')\ndescription"),
    ]
    nbformat.write(notebook, tmp_path / "edited.ipynb")
    execute(tmp_path / "edited.ipynb", report / f"notebooks/{OWN_SCANS}.ipynb", {"out": str(tmp_path / "scratch")})

    publish(report.parent, site := tmp_path / "site")
    page = (site / f"{OWN_SCANS}.html").read_text()
    assert not re.search("Roe|Ward|Seven|BI-RADS [2-5]|data:image|not from patients", page) and "were edited" in page
    assert str(tmp_path) not in everything_in(site) and figures(site) == figures(report)  # the phantoms stay
    publish(report.parent, site, with_scans=True)
    page = (site / f"{OWN_SCANS}.html").read_text()
    assert "Jane Roe.png" in page and str(tmp_path) not in page
    shown, *_, repeated = re.findall(r'base64,(/9j[^"]*)', page)
    assert shown == repeated


def test_redaction_spares_markup_and_numbers():
    table = pd.DataFrame({"split": ["test/0/0", "and/or"], "share": ["3 / 4", "https://example.org/a/b"]})
    for text in (tables.to_html(table), tables.to_latex(table), tables.to_csv(table)):
        assert redaction.prose(text, [], with_scans=False) == text
    paths = r"C:\Users\roe\a \\server\roe ~/roe /home/roe/x ../scans/roe roe.DCM"
    assert "roe" not in redaction.prose(paths, [], with_scans=False)
