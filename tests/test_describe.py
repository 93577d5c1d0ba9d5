import io
import json
import shutil
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from conftest import ROOT
from matplotlib.figure import Figure
from PIL import Image
from pydicom.data import get_testdata_file
from scipy.special import expit
from sklearn.datasets import load_digits, load_sample_image
from test_scans import region, write_dicom

import sonolex as library
from sonolex.lexicon import CATEGORIES, DESCRIPTORS, LEXICON
from sonolex.model.bundle import SHIPPED, read_bundle
from sonolex.model.encoder import encoder_file
from sonolex.model.gate import Doubt
from sonolex.model.pipeline import Pipeline
from sonolex.model.risk import category_of
from sonolex.scans.reading import from_array, read_scan
from sonolex.study.cohort.phantoms import draw_labels, draw_scan, example_phantom
from sonolex.study.profile import Sonolex, load_profile

GREY = example_phantom()


@pytest.fixture(scope="module")
def described():
    return library.describe(GREY)


def test_the_phantoms_nodule_is_found_and_described(described):
    (nodule,) = described.to_dict()["nodules"]
    darkest = (
        np.argwhere(np.asarray(Image.fromarray(GREY).resize((38, 30), Image.Resampling.BOX))[:18] < 60).mean(0) * 10
    )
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
    results = (library.describe(draw_scan(np.random.default_rng(seed), None)[0]) for seed in range(5))
    result = next(result for result in results if not result.nodules)  # some normal scans get a false find
    assert 0.01 < result.p_malignant < 0.5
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


def sample_data(name):
    return matplotlib.cbook.get_sample_data(name)


def chart():
    figure = Figure()
    figure.add_subplot().plot(np.random.default_rng(0).normal(size=(200, 3)).cumsum(0))
    figure.savefig(drawn := io.BytesIO(), format="png")
    return np.asarray(Image.open(drawn).convert("L"))


# Of kinds or sources that no decoy is drawn from. All are grey and without a header, so only the probe can refuse them.
UNFAMILIAR = {
    "a portrait": lambda: np.asarray(Image.open(sample_data("grace_hopper.jpg")).convert("L")),
    "a head MRI": lambda: np.frombuffer(sample_data("s1045.ima.gz").read(), ">u2").reshape(256, 256),
    "an abdominal MRI": lambda: read_scan(get_testdata_file("examples_overlay.dcm", download=False)).grey,
    "a relief map": lambda: sample_data("jacksboro_fault_dem.npz")["elevation"] / 1076,
    "a bone scan": lambda: read_scan(get_testdata_file("JPGExtended.dcm", download=False)).grey,
    "handwriting": lambda: np.block(list(map(list, load_digits().images[:400].reshape(20, 20, 8, 8)))) / 16,
    "a chart": chart,
}


@pytest.mark.parametrize("name", UNFAMILIAR)
def test_pictures_that_the_gate_never_saw_are_refused(name):
    assert not library.describe(UNFAMILIAR[name]()).assessed


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_loaded_bundle_holds_none_of_its_files_mapped(tmp_path):
    bundle = shutil.copytree(SHIPPED, tmp_path / "bundle")
    assert library.describe(GREY, model=bundle).nodules
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()  # or Windows could not rename the folder


def test_the_encoder_comes_from_a_folder_that_the_user_names(tmp_path, monkeypatch, described):
    file = shutil.copyfile(encoder_file(), tmp_path / "model.safetensors")
    monkeypatch.setattr("sonolex.model.encoder.hub_file", None)
    assert library.describe(GREY, encoder=tmp_path).to_dict() == described.to_dict()
    monkeypatch.setenv("SONOLEX_ENCODER", str(other := tmp_path / "other"))
    with pytest.raises(library.InputError, match="no folder with the encoder.*https://huggingface.co/timm"):
        library.describe(GREY)
    other.mkdir()
    (other / file.name).write_bytes(file.read_bytes()[:-4] + b"else")
    with pytest.raises(library.InputError, match="is not the encoder"):
        library.describe(GREY)


@pytest.mark.parametrize("name", ["rgb_color", "jpeg2k"])
def test_other_scanners_ultrasound_is_not_refused(name):
    assert library.describe(get_testdata_file(f"examples_{name}.dcm", download=False)).assessed


@pytest.mark.parametrize(
    ("part", "refused"), [("THYROID", True), ("Left breast", False), ("CHEST", False), ("", False)]
)
def test_a_headers_body_part_is_heeded_and_can_be_overridden(tmp_path, described, part, refused):
    write_dicom(file := tmp_path / "a.dcm", GREY, BodyPartExamined=part.upper())
    result, forced = library.describe(file), library.describe(file, anyway=True)
    assert result.assessed != refused and ("(thyroid)" in result.note and "--anyway" in result.note) == refused
    assert forced.nodules == described.nodules and ("assessed on request" in forced.note) == refused


def test_a_scan_that_looks_like_another_organ_is_refused_unless_its_header_says_breast(tmp_path):
    model = Pipeline.load(read_bundle(SHIPPED), encoder_file())
    model.gate.breast = np.c_[np.zeros((2, len(model.gate.weights) - 1)), [1, -1]]
    assert model.views(from_array(GREY)) == ([], 1, Doubt.NOT_BREAST)
    write_dicom(tmp_path / "a.dcm", GREY, BodyPartExamined="BREAST")
    assert model.views(read_scan(tmp_path / "a.dcm")).views


def test_any_refusal_but_that_of_an_empty_picture_can_be_overridden():
    assert "assessed on request" in library.describe(load_sample_image("china.jpg"), anyway=True).note
    assert not any(library.describe(empty, anyway=True).assessed for empty in (0 * GREY, GREY[:1, :1]))


def test_a_readers_box_and_corrections(described):
    (own,) = library.describe(GREY, box=(20, 200, 90, 260)).nodules
    assert own.box[0] >= 20 and own.box[1] >= 200 and own.box[2] <= 90 and own.box[3] <= 260
    with pytest.raises(library.InputError, match="inside 380 × 300"):
        library.describe(GREY, box=(20, 200, 900, 260))
    screen = np.pad(GREY, ((0, 0), (0, 200)))
    for box, cause in (((400, 50, 520, 150), "off the tissue"), ((100, 100, 104, 160), "too small")):
        with pytest.raises(library.InputError, match=cause):
            library.describe(screen, box=box)
    rank = list(CATEGORIES).index
    corrected = described.correct(shape="irregular", margin="spiculated")
    assert rank(corrected.nodules[0].category) > rank(described.nodules[0].category)
    assert corrected.p_malignant == corrected.nodules[0].p_malignant > described.p_malignant
    assert described.correct(**described.nodules[0].descriptors).to_dict() == described.to_dict()
    assert "rest of the image" in corrected.html()


def in_millimetres(nodule):
    return pytest.approx(nodule.size_mm, abs=0.4)


@pytest.mark.parametrize("gap", [0, 12])
def test_each_view_of_a_split_screen_is_assessed_alone(described, gap):
    other = draw_scan(np.random.default_rng(5), draw_labels(np.random.default_rng(5), True))[0]
    both = library.describe(np.hstack([other, np.zeros((300, gap), np.uint8), GREY]))
    left, right = sorted(both.nodules, key=lambda nodule: nodule.box)
    assert [left.text, right.text] == [library.describe(other).nodules[0].text, described.nodules[0].text]
    assert right.box[0] == described.nodules[0].box[0] + 380 + gap and "2 views" in both.note
    assert both.p_malignant == max(left.p_malignant, right.p_malignant)


def test_each_region_has_its_own_scale_and_a_trace_is_never_assessed(tmp_path, described):
    regions = region(379, 299) + region(759, 299, left=380, cm=(0.005, 0.005))
    regions += region(759, 599, top=300, spatial_format=3)
    write_dicom(tmp_path / "a.dcm", np.tile(GREY, (2, 2)), SequenceOfUltrasoundRegions=regions)
    left, right = sorted(library.describe(tmp_path / "a.dcm").nodules, key=lambda nodule: nodule.box)
    size = np.subtract(described.nodules[0].box[2:], described.nodules[0].box[:2])
    assert size / 10 == in_millimetres(left) and size / 20 == in_millimetres(right)


def test_a_trace_without_a_header_is_not_assessed(described):
    beats = 40 + 90 * np.sin(np.arange(380) / 30) ** 8
    trace = np.random.default_rng(0).integers(70, 240, (170, 380)) * (np.arange(170, 0, -1)[:, None] < beats)
    result = library.describe(np.vstack([GREY, trace]).astype(np.uint8))
    assert [nodule.text for nodule in result.nodules] == [described.nodules[0].text]


def test_oblong_pixels_are_described_as_square_ones(tmp_path, described):
    narrow = np.asarray(Image.fromarray(GREY).resize((190, 300), Image.Resampling.BOX))
    write_dicom(tmp_path / "a.dcm", narrow, SequenceOfUltrasoundRegions=region(189, 299, cm=(0.02, 0.01)))
    (nodule,), (plain,) = library.describe(tmp_path / "a.dcm").nodules, described.nodules
    assert (nodule.values["shape"], nodule.values["orientation"]) == ("oval", "parallel")
    np.testing.assert_allclose(np.multiply(nodule.box, [2, 1, 2, 1]), plain.box, atol=4)
    assert np.subtract(plain.box[2:], plain.box[:2]) / 10 == in_millimetres(nodule)


def test_a_format_1_bundle_keeps_its_probability_and_gets_one_answer(tmp_path):
    bundle = shutil.copytree(SHIPPED, tmp_path / "bundle")
    shutil.copy(ROOT / "tests/bundle-format-1.json", bundle / "bundle.json")
    model = Pipeline.load(read_bundle(bundle), encoder_file())
    (view,) = model.views(from_array(GREY)).views
    reading = model.readout.read(model.readout.evidence(model.locator.candidates(view)[0].features))
    (nodule,) = library.describe(GREY, model=bundle).nodules
    assert nodule.p_malignant == pytest.approx(expit(reading.log_odds), abs=1e-4)
    assert nodule.category == category_of(nodule.p_malignant, nodule.descriptors, LEXICON)
    assert nodule.correct(margin="spiculated").p_malignant > 2 * nodule.p_malignant
    assert (bundle / "bundle.json").read_bytes() == (ROOT / "tests/bundle-format-1.json").read_bytes()


def test_the_shipped_bundle_is_small_and_is_the_published_design():
    assert sorted(file.name for file in SHIPPED.iterdir()) == ["bundle.json", "weights.safetensors"]
    assert sum(file.stat().st_size for file in SHIPPED.iterdir()) <= 8 * 2**20
    settings = json.loads((SHIPPED / "bundle.json").read_text())
    published = json.loads((ROOT / "reports/site.json").read_text())["settings"]["sonolex"]
    assert Sonolex(**published) == load_profile("cpu").sonolex
    assert all(settings["preprocessing"][name] == published[name] for name in ("scan_size", "zoom_size", "mirror"))
    assert not settings["trained_on"]["phantoms"]


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("bundle.json", b'"format": 3', b'"format": 4', "Upgrade"),
        ("bundle.json", b'"threshold"', b'"other"', "damaged"),
        ("bundle.json", b'"name": "oval"', b'"name": "oval"}, {"name": "ovoid"', "does not fit its lexicon"),
        ("bundle.json", b'"mirror": false', b'"mirror": "no"', "damaged"),
        ("weights.safetensors", b"readout.score bias", b"readout.other bias", "damaged"),
        ("weights.safetensors", b'"F32"', b'"F33"', "damaged"),
        ("weights.safetensors", b"finder.scene.bias", b"finder.other.bias", "do not fit"),
    ],
)
def test_a_newer_or_damaged_bundle_is_refused(tmp_path, file, old, new, cause):
    bundle = shutil.copytree(SHIPPED, tmp_path / "bundle")
    (bundle / file).write_bytes((bundle / file).read_bytes().replace(old, new))
    with pytest.raises(library.InputError, match=cause):
        library.describe(GREY, model=bundle)
