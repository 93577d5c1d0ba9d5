import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from PIL import Image
from test_sources import pair

from sonolex.assessment.agreement import reader_agreement
from sonolex.data.manifest import HEADINGS
from sonolex.data.sheets import read_sheet
from sonolex.data.sources import load_sources
from sonolex.errors import InputError

CLEAN = """image,patient,mask,box,orientation,margin,category,pathology,pixel_mm
scans/é 1.png,007,masks/1.png,,not parallel,spiculated & angular,4A,malignant,0.08
scans/2.png,8,,10 20 30 40,parallel,circumscribed,3,benign,
"""
AS_SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("0.08", "0,08"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title and empty rows": "Our scans; 2026, final\n\n" + CLEAN.replace("\n", "\n,,,,,,,,\n\n"),
    "upper case": CLEAN.upper(),
    "Windows paths": CLEAN.replace("scans/2", "C:\\Users\\me\\clinic\\scans\\2").replace("/", "\\"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "whole numbers with a point": CLEAN.replace(",8,", ",8.0,").replace(",3,", ",3.0,"),
    "spaces": CLEAN.replace(",", " , "),
    "spellings": CLEAN.replace("4A", "BI-RADS 4a").replace("not parallel", "non-parallel").replace("benign,", "B,n/a"),
    "other spellings": CLEAN.replace("not parallel", "Antiparallel").replace("spic", "not circumscribed - spic"),
    "other headings": CLEAN.replace("image", "File name")
    .replace("category", "BI-RADS")
    .replace("patient", "Patient ID"),
}


@pytest.fixture
def clinic(tmp_path):
    pair(tmp_path / "clinic", "scans/é 1.png", "masks/1.png")
    pair(tmp_path / "clinic", "scans/2.png")
    return tmp_path / "clinic"


def load(folder, text):
    (folder / "manifest.csv").write_bytes(text.encode())
    return load_sources(folder.parent)


def test_a_clean_manifest(clinic):
    first, second = load(clinic, CLEAN)[0].to_dict("records")
    assert [first[name] for name in ("patient", "margin", "angular", "category")] == ["007", "spiculated", 1, "4A"]
    assert (first["boxes"], first["malignant"], first["pixel_mm"]) == ("40 50 140 90", 1, 0.08)
    assert second["boxes"] == "10 20 30 40" and pd.isna(second["shape"]) and pd.isna(second["masks"])


@pytest.mark.parametrize("form", AS_SAVED)
def test_sheets_as_people_save_them(clinic, form):
    pd.testing.assert_frame_equal(load(clinic, AS_SAVED[form])[0], load(clinic, CLEAN)[0])


def test_excel_with_notes_on_its_first_sheet(clinic):
    expected = load(clinic, CLEAN)[0]
    with pd.ExcelWriter(clinic / "Manifest.xlsx") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="notes")
        pd.read_csv(clinic / "manifest.csv", dtype={"patient": str}).to_excel(book, startrow=2, index=False)
    (clinic / "manifest.csv").unlink()
    pd.testing.assert_frame_equal(load_sources(clinic)[0], expected)


def test_all_problems_are_listed_at_once(clinic):
    pair(clinic, "3.png")
    Image.new("L", (5, 5), 255).save(clinic / "small.png")
    Image.new("L", (380, 300)).save(clinic / "empty.png")
    rows = ["gone.png,1,,oval,", "scans/2.png,2,small.png,ovall,", "3.png,,empty.png,,", "3.png,4,,,"]
    with pytest.raises(InputError) as raised:
        load(clinic, "Title\nimage,patient,mask,shape,patology\n" + "\n".join(rows))
    for expected in (
        "row 3, column image: no file 'gone.png'",
        "row 4, column shape: 'ovall' is not a known shape",
        "is 5 × 5, but its scan is 380 × 300",
        "row 5, column patient: the cell is empty",
        "empty.png is empty",
        "row 6, column image: also in row 5",
        "rename it to 'pathology'",
    ):
        assert expected in str(raised.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (b"", "no header row"),
        (CLEAN.replace("0.08", "0,08").encode(), "more cells than headings"),
        (CLEAN.replace("4A", "4").encode(), "'4' is not a known category"),
        (CLEAN.replace("30 40", "900 40").encode(), "inside 380 × 300"),
        (CLEAN.replace("benign", "normal").encode(), "a normal scan cannot"),
        (b"image,patient,format\nscans/2.png,1,2", "newer Sonolex"),
        (b"image,MRN\nscans/2.png,1", "needs a `patient` column"),
        (b"image,patient,halo\nscans/2.png,1,-1", "'-1' is not a known halo"),
        (b"image,patient,mask\nscans/2.png,1,scans/2.png", "all four corners"),
    ],
)
def test_ambiguous_sheets_name_the_cause(clinic, content, cause):
    (clinic / "manifest.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load_sources(clinic)


def test_several_readers_give_a_consensus_and_their_agreement(clinic):
    shapes = {"Ann": ["round", "irregular"], "Bo": ["oval", "irregular"], "Cy": ["oval", "irregular"]}
    rows = [
        f"scans/{n}.png,{n},{reader},{s}" for reader in shapes for n, s in zip(["é 1", 2], shapes[reader], strict=True)
    ]
    cohort, readings, _ = load(clinic, "\n".join(["image,patient,reader,shape", *rows]))
    assert list(cohort["shape"]) == ["oval", "irregular"]
    np.testing.assert_allclose(reader_agreement(readings).kappa, [1 / 3, 1 / 3, 1])


def test_a_private_folder_never_takes_a_public_sets_name(clinic):
    load(clinic, CLEAN)
    assert set(load_sources(clinic.rename(clinic.with_name("breast")).parent)[0].source) == {"own-breast"}


def test_the_template_has_only_known_columns():
    rows, unknown = read_sheet(ROOT / "params/manifest-template.csv", HEADINGS)
    assert len(rows) == 3 and not unknown
