"""Masks and DICOM objects for a viewer, and several views of one nodule."""

import copy
import csv
import json
import pickle

import highdicom as hd
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.uid import UltrasoundImageStorage, UltrasoundMultiFrameImageStorage, generate_uid
from test_scans import region, write_dicom

import sonolex
from sonolex.description.batch import describe_files
from sonolex.description.codes import descriptor_codes
from sonolex.scans.masks import read_mask
from sonolex.study.cohort.phantoms import draw_labels, draw_scan, example_phantom

PHANTOM = example_phantom()
OTHER = draw_scan(rng := np.random.default_rng(4), draw_labels(rng, True))[0]
PATIENT = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Zoë", "PatientID": "P4711"}


def scan_file(path, pixels=PHANTOM, **fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    height, width = pixels.shape[-2:]
    header = {"Modality": "US", "StudyInstanceUID": "1.2.3", "SeriesInstanceUID": generate_uid(), **PATIENT}
    write_dicom(path, pixels, SequenceOfUltrasoundRegions=region(width - 1, height - 1), **header | fields)
    return path


def test_scans_of_one_name_get_their_own_masks_and_nothing_else_is_overwritten(tmp_path, capsys):
    first, second = scan_file(tmp_path / "in/a/1.dcm"), scan_file(tmp_path / "in/b/1.dcm", OTHER)
    for _ in range(2):
        assert describe_files([tmp_path / "in"], masks=tmp_path / "out") == 0
    for scan in (first, second):
        rows, columns = read_mask(tmp_path / "out" / scan.parent.name / "1.dcm.mask.png").nonzero()
        assert [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] == sonolex.describe(scan).nodules[0].box

    mask = tmp_path / "out/a/1.dcm.mask.png"
    before = mask.read_bytes()
    assert describe_files([second], masks=mask.parent) == 1 and mask.read_bytes() == before  # another scan's
    Image.new("L", (5, 5)).save(mask)
    assert describe_files([first], masks=mask.parent) == 1 and Image.open(mask).size == (5, 5)  # the user's
    assert capsys.readouterr().err.count("did not write it for this scan") == 2
    with pytest.raises(sonolex.InputError, match="never written to"):
        describe_files([tmp_path / "in"], masks=tmp_path / "in/masks")


@pytest.mark.parametrize("frames", [1, 3])
def test_the_dicom_objects_join_the_study_and_say_what_the_description_says(tmp_path, capsys, frames):
    kind = UltrasoundMultiFrameImageStorage if frames > 1 else UltrasoundImageStorage
    scan = scan_file(tmp_path / "in/1", np.stack([PHANTOM] * frames).squeeze(), SOPClassUID=kind)
    outputs = {"csv_file": tmp_path / "a.csv", "html_file": tmp_path / "a.html", "masks": tmp_path / "masks"}
    assert describe_files([scan], dicom=tmp_path / "out", as_json=True, **outputs) == 0
    others = [tmp_path / "a.csv", tmp_path / "a.html", tmp_path / "masks/1.mask.png"]
    assert b"P4711" not in b"".join(file.read_bytes() for file in others) + str(capsys.readouterr()).encode()

    description, source = sonolex.describe(scan), pydicom.dcmread(scan)
    outlines, report = hd.seg.segread(tmp_path / "out/1.seg.dcm"), hd.sr.srread(tmp_path / "out/1.sr.dcm")
    for made in (outlines, report):
        assert (made.StudyInstanceUID, made.PatientName, made.PatientID) == ("1.2.3", "Müller^Zoë", "P4711")
        assert "research" in made.SeriesDescription and made.SeriesInstanceUID != source.SeriesInstanceUID
    np.testing.assert_array_equal(outlines.pixel_array, description.labels())
    origin = outlines.PerFrameFunctionalGroupsSequence[0].DerivationImageSequence[0].SourceImageSequence[0]
    assert origin.ReferencedSOPInstanceUID == source.SOPInstanceUID
    assert origin.get("ReferencedFrameNumber", 1) == frames // 2 + 1

    [group], [nodule] = report.content.get_planar_roi_measurement_groups(), description.nodules
    assert group.tracking_uid == outlines.SegmentSequence[0].TrackingUID and report.VerificationFlag == "UNVERIFIED"
    numbers = {number.name.meaning: number.value for number in group.get_measurements()}
    assert [numbers["Width"], numbers["Height"]] == nodule.size_mm
    assert numbers["Probability of cancer"] == pytest.approx(100 * nodule.p_malignant)
    findings = {item.name.meaning: item.value.meaning for item in group.get_qualitative_evaluations()}
    assert nodule.margin in findings["Margins"].lower() and findings["Assessment Category"][0] == nodule.category[0]


def test_a_file_that_dicom_cannot_refer_to_is_named_and_the_others_go_on(tmp_path, capsys):
    scan_file(tmp_path / "in/good"), scan_file(tmp_path / "in/stripped", StudyInstanceUID="")
    Image.fromarray(PHANTOM).save(tmp_path / "in/picture.png")
    assert describe_files([tmp_path / "in"], dicom=tmp_path / "out") == 2
    said = capsys.readouterr().err
    assert "no DICOM file" in said and "no StudyInstanceUID" in said
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["good.seg.dcm", "good.sr.dcm"]
    assert describe_files([tmp_path / "in/good"], dicom=tmp_path / "out") == 0
    assert describe_files([scan_file(tmp_path / "in/good")], dicom=tmp_path / "out") == 1  # now another image


def test_every_value_has_a_code_of_its_own():
    terms = [(name, value) for name, values in sonolex.DESCRIPTORS.items() for value in values]
    coded = {descriptor_codes(*term) for term in terms}
    assert len(coded) == len(terms) and all(code.scheme_designator != "99SONOLEX" for pair in coded for code in pair)
    assert descriptor_codes("calcifications", "absent") != descriptor_codes("calcifications", "present")


def test_views_give_one_answer_whatever_their_order_and_a_single_one_gives_its_own(tmp_path, capsys):
    scans = [scan_file(tmp_path / "a.dcm"), scan_file(tmp_path / "b.dcm", OTHER)]
    first, second = (sonolex.describe(scan).nodules[0] for scan in scans)
    assert sonolex.describe_together(scans[:1]).nodules == [first]
    [joint] = sonolex.describe_together(scans).nodules
    assert sonolex.describe_together(scans[::-1]).nodules == [joint]
    assert joint.p_malignant not in (first.p_malignant, second.p_malignant)
    widths, heights = zip(first.size_mm, second.size_mm, strict=True)
    assert joint.size_mm == [max(widths), max(heights), min(widths)] and joint.text.count("×") == 2

    outputs = {"csv_file": tmp_path / "a.csv", "html_file": tmp_path / "a.html", "masks": tmp_path / "masks"}
    assert describe_files(scans, together=True, as_json=True, **outputs) == 0
    assert [view["box"] for view in json.loads(capsys.readouterr().out)["views"]] == [first.box, second.box]
    [row] = csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert float(row["other_width_mm"]) == min(widths) and row["category"] == joint.category
    assert (tmp_path / "a.html").read_text().count("<polygon") == 2 == len(list((tmp_path / "masks").iterdir()))


def test_a_split_screens_panes_are_views_and_a_refused_picture_is_named():
    screen = np.hstack([PHANTOM, np.zeros((len(PHANTOM), 12), np.uint8), PHANTOM[:, ::-1]])
    together = sonolex.describe_together([screen, np.full((200, 200), 90, np.uint8)])
    assert len(sonolex.describe(screen).nodules) == 2 and len(together.nodules) == 1
    assert "2 of 2" in together.note and "not assessed" in together.note
    assert [view.nodules[0].margin for view in together.correct(margin="angular").views[:1]] == ["angular"]


def test_a_nodules_keys_are_attributes_and_its_corrections_are_named():
    nodule = sonolex.describe(PHANTOM).nodules[0]
    assert all(hasattr(nodule, key) for key in nodule.to_dict()) and not hasattr(nodule, "colour")
    margin = "angular" if nodule.margin != "angular" else "spiculated"
    corrected = nodule.correct(margin=margin)
    assert corrected.margin == margin and corrected.to_dict()["corrected"] == ["margin"]
    assert pickle.loads(pickle.dumps(nodule)) == copy.deepcopy(nodule) == nodule
