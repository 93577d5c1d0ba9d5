import csv
import json
import shutil

import matplotlib
import numpy as np
import pytest
from conftest import ROOT, sonolex
from PIL import Image
from pydicom.data import get_testdata_file
from sklearn.datasets import load_sample_image
from test_scans import region, write_dicom

import sonolex as library
from sonolex.assessment.bundle import SHIPPED
from sonolex.data.phantoms import draw_scan, example_phantom
from sonolex.lexicon import CATEGORIES, DESCRIPTORS
from sonolex.profile import load_profile
from sonolex.reporting.widget import correction_widget

GREY = example_phantom()
HOSTILE = "=1+1 <b>&é.png"


@pytest.fixture(scope="module")
def described():
    return library.describe(GREY)


def test_the_phantoms_nodule_is_found_and_described(described):
    (nodule,) = described.to_dict()["nodules"]
    darkest = np.argwhere(np.asarray(Image.fromarray(GREY).resize((38, 30), Image.Resampling.BOX)) < 45).mean(0) * 10
    assert nodule["box"][0] < darkest[1] < nodule["box"][2] and nodule["box"][1] < darkest[0] < nodule["box"][3]
    assert (nodule["shape"], nodule["margin"], nodule["orientation"]) == ("oval", "circumscribed", "parallel")
    assert all(nodule[name] in values for name, values in DESCRIPTORS.items()) and nodule["category"] in CATEGORIES
    assert described.p_malignant == nodule["p_malignant"] < 0.5 and "<polygon" in described._repr_html_()


def test_a_scanners_screen_gives_the_same_answer_in_its_own_pixels(described):
    framed = library.describe(np.pad(GREY, ((90, 40), (200, 150))))
    assert framed.nodules[0].text == described.nodules[0].text and framed.p_malignant == described.p_malignant
    assert framed.nodules[0].box == list(np.add(described.nodules[0].box, [200, 90, 200, 90]))


def test_a_large_scan_is_answered_in_its_own_pixels(described):
    large = library.describe(np.asarray(Image.fromarray(GREY).resize((1900, 1500))))
    np.testing.assert_allclose(np.divide(large.nodules[0].box, 5), described.nodules[0].box, atol=6)


def test_no_nodule_is_never_called_normal():
    result = library.describe(draw_scan(np.random.default_rng(2), None)[0])
    assert result.nodules == [] and 0 <= result.p_malignant < 0.5
    assert "does not rule one out" in str(result) and "normal" not in str(result).lower()


@pytest.mark.parametrize(
    "picture",
    [
        load_sample_image("china.jpg"),
        f"{matplotlib.get_data_path()}/sample_data/grace_hopper.jpg",
        get_testdata_file("CT_small.dcm", download=False),
        get_testdata_file("examples_overlay.dcm", download=False),  # an MRI, which like the portrait is no decoy
        np.random.default_rng(0).integers(0, 256, (300, 400), np.uint8),
        np.zeros((300, 400), np.uint8),
        GREY[:1, :1],
        GREY[:3],
    ],
)
def test_what_is_no_b_mode_scan_gets_no_diagnosis(picture):
    result = library.describe(picture).to_dict()
    assert (result["assessed"], result["p_malignant"], result["nodules"]) == (False, None, [])


@pytest.mark.parametrize("name", ["rgb_color", "jpeg2k"])
def test_other_scanners_ultrasound_is_not_refused(name):
    assert library.describe(get_testdata_file(f"examples_{name}.dcm", download=False)).assessed


def test_a_readers_box_and_corrections(described):
    (own,) = library.describe(GREY, box=(20, 200, 90, 260)).nodules
    assert own.box[0] >= 20 and own.box[1] >= 200 and own.box[2] <= 90 and own.box[3] <= 260
    with pytest.raises(library.InputError, match="inside 380 × 300"):
        library.describe(GREY, box=(20, 200, 900, 260))
    rank = list(CATEGORIES).index
    corrected = described.correct(shape="irregular", margin="spiculated")
    assert rank(corrected.nodules[0].category) > rank(described.nodules[0].category)
    menus, view = correction_widget(described).children
    menus.children[0].value, menus.children[1].value = "irregular", "spiculated"
    assert view.value == corrected.html(standalone=True)


def test_the_command_offline_on_a_folder_with_a_bad_file(tmp_path, described, offline):
    Image.fromarray(GREY).save(tmp_path / HOSTILE)
    (tmp_path / "broken.png").write_bytes((tmp_path / HOSTILE).read_bytes()[:2000])
    (tmp_path / "notes.txt").write_text("not a scan")
    identity = {"PatientName": "Secret^Jane", "PatientID": "Secret17", "InstitutionName": "Secret Clinic"}
    write_dicom(tmp_path / "IM1", GREY, SequenceOfUltrasoundRegions=region(379, 299), **identity)
    done = sonolex("describe", ".", "--json", "--csv", "out.csv", "--html", "out.html", cwd=tmp_path, env=offline)

    assert done.returncode == 1 and "broken.png" in done.stderr and "Traceback" not in done.stderr
    picture, dicom = map(json.loads, done.stdout.splitlines())
    assert picture == described.to_dict() | {"image": HOSTILE} and dicom["p_malignant"] == picture["p_malignant"]
    left, top, right, bottom = dicom["nodules"][0]["box"]
    assert dicom["nodules"][0]["size_mm"] == pytest.approx([(right - left) / 10, (bottom - top) / 10])
    table, page = ((tmp_path / name).read_text("utf-8-sig") for name in ("out.csv", "out.html"))
    assert [row["image"] for row in csv.DictReader(table.splitlines())] == [f"'{HOSTILE}", "IM1", "broken.png"]
    assert "&lt;b&gt;&amp;é" in page and "<b>&é" not in page and page.count("<polygon") == 2
    assert "Secret" not in done.stdout + done.stderr + table + page
    assert not (tmp_path / offline["CONNECTIONS"]).read_text()


def test_results_never_replace_a_scan(tmp_path):
    Image.fromarray(GREY).save(scan := tmp_path / "a.png")
    assert sonolex("describe", scan, "--csv", scan).returncode == 1
    np.testing.assert_array_equal(Image.open(scan), GREY)


def test_the_shipped_bundle_is_small_and_is_the_published_design():
    assert sorted(file.name for file in SHIPPED.iterdir()) == ["bundle.json", "weights.safetensors"]
    assert sum(file.stat().st_size for file in SHIPPED.iterdir()) <= 8 * 2**20
    settings = json.loads((SHIPPED / "bundle.json").read_text())
    published = json.loads((ROOT / "reports/site.json").read_text())["settings"]["sonolex"]
    assert published == load_profile("cpu").sonolex.model_dump() == published | settings["preprocessing"]
    assert not settings["trained_on"]["phantoms"]


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("bundle.json", b'"format": 1', b'"format": 2', "Upgrade"),
        ("bundle.json", b'"threshold"', b'"other"', "damaged"),
        ("weights.safetensors", b"finder.scene.bias", b"finder.other.bias", "do not fit"),
    ],
)
def test_a_newer_or_damaged_bundle_is_refused(tmp_path, file, old, new, cause):
    bundle = shutil.copytree(SHIPPED, tmp_path / "bundle")
    (bundle / file).write_bytes((bundle / file).read_bytes().replace(old, new))
    with pytest.raises(library.InputError, match=cause):
        library.describe(GREY, model=bundle)
