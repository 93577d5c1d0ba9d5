import numpy as np
import openpyxl
import pandas as pd
import pytest
from conftest import ROOT
from PIL import Image
from test_sources import pair

from sonolex.errors import InputError
from sonolex.study.cohort.manifest import HEADINGS
from sonolex.study.cohort.sheets import read_sheet
from sonolex.study.cohort.sources import load_sources
from sonolex.study.evaluation.agreement import reader_agreement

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
    Image.fromarray(np.pad(np.full((3, 3), 255, np.uint8), 1)).save(clinic / "small.png")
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
        (b"", "no header row"),
        (CLEAN.replace("0.08", "0,08").encode(), "more cells than headings"),
        *((CLEAN.replace("4A", text).encode(), "not a known category") for text in (">3", "3?", "3+", "3-4", "<1")),
        (CLEAN.replace("& angular", "& ?").encode(), "not a known margin"),
        (CLEAN.replace("10 20 30 40", "0.2 0.1 0.9 0.8").encode(), "boxes are in pixels"),
        (b'image,patient,notes\nscans/2.png,1,"large\nscans/3.png,2,x\n', "row 2: a quotation mark"),
        (b'image,patient,notes\nscans/2.png,1,"a\nIM3,2,b\nIM4,2,5"\n', "row 2: a quotation mark"),
        (CLEAN.replace("30 40", "900 40").encode(), "inside 380 × 300"),
        (CLEAN.replace("benign", "normal").encode(), "a normal scan cannot"),
        (b"image,patient,format\nscans/2.png,1,2", "newer Sonolex"),
        (b"image,MRN\nscans/2.png,1", "needs a `patient` column"),
        (b"image,patient,halo\nscans/2.png,1,-1", "'-1' is not a known halo"),
        (b"image,patient,mask\nscans/2.png,1,scans/2.png", "a bright region on black"),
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
    sheet = read_sheet(ROOT / "params/manifest-template.csv", HEADINGS)
    assert len(sheet.rows) == 3 and not sheet.unknown and not sheet.notes


@pytest.mark.parametrize(
    ("name", "encoding", "mark"), [("manifest.csv", "cp1252", ";"), ("manifest.txt", "utf-16", "\t")]
)
def test_excels_own_text_formats(clinic, name, encoding, mark):
    expected = load(clinic, CLEAN)[0]
    (clinic / "manifest.csv").unlink()
    (clinic / name).write_text(CLEAN.replace(",", mark), encoding, newline="\r\n")
    pd.testing.assert_frame_equal(load_sources(clinic)[0], expected)


def workbook(folder, merged=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for cells in merged:
        book.worksheets[1].merge_cells(cells)
    book.save(folder / "manifest.xlsx")
    return load_sources(folder)


def test_no_worksheet_or_merged_cell_is_lost(clinic):
    pair(clinic, "3.png")
    header = ["image", "patient", "use", "remark"]
    cohort, _, notes = workbook(
        clinic,
        merged=["B2:B3", "C2:C3"],
        first=[header, ["scans/é 1.png", 1, "external", "#REF!"], ["scans/2.png"], [None, None, None, "ask Bo"]],
        second=[header[::-1], [None, None, 2, "3.png"]],
        lookup=[["image", "age"], ["3.png", 50]],
    )
    assert list(cohort.patient) == ["1", "1", "2"] and list(cohort.external) == [True, True, False]
    assert all(part in notes["clinic/manifest.xlsx"] for part in ("row 4 of sheet 'first'", "'lookup'", "remark"))


@pytest.mark.parametrize(("cell", "cause"), [("#REF!", "holds #REF!"), ("=A1", "never computed")])
def test_a_broken_formula_is_no_patient(clinic, cell, cause):
    with pytest.raises(InputError, match=cause):
        workbook(clinic, first=[["image", "patient"], ["scans/2.png", cell]])


def test_what_is_not_read_as_it_stands_is_pointed_out(clinic):
    text = (
        'image,patient,category,stage,user\nscans/é 1.png,P007,4,"two\nlines, both prose, here",x\nscans/2.png,p7,0,,\n'
    )
    cohort, _, notes = load(clinic, text)
    assert set(cohort.patient) == {"p007"} and cohort.category.isna().all() and not cohort.normal.any()
    for part in ("'P007' and 'p7'", "no label to learn from: row 2, row 3", "reads these columns: stage, user"):
        assert part in notes["clinic/manifest.csv"]


def test_numbered_pathology_gets_one_message(clinic):
    with pytest.raises(InputError, match="1 problem") as raised:
        load(clinic, CLEAN.replace("malignant", "1").replace("benign", "0"))
    assert "Write benign, malignant or normal" in str(raised.value)


@pytest.mark.parametrize(
    ("readings", "expected"),
    [
        (["1,,,", "4A,malignant,,1 1 50 50", "4A,malignant,,"], {"normal": False, "category": "4A", "malignant": 1}),
        (["1,benign,,1 1 50 50", "1,benign,,1 1 50 50", "3,benign,,"], {"normal": False, "category": "3"}),
        (["3,,angular,1 1 50 50", "1,,,", "1,,,"], {"normal": True, "category": "", "margin": "", "boxes": ""}),
        (
            [",,circumscribed,", ",,angular,", ",,spiculated,"],
            {"margin": "angular", "circumscribed": 0, "angular": 1, "spiculated": 0},
        ),
        ([",,circumscribed,", ",,not circumscribed,", ",,not circumscribed,"], {"margin": "", "circumscribed": 0}),
    ],
)
def test_readers_votes_give_one_consistent_label(clinic, readings, expected):
    rows = [f"scans/2.png,1,{reader},{cells}" for reader, cells in enumerate(readings)]
    cohort = load(clinic, "\n".join(["image,patient,reader,category,pathology,margin,box", *rows]))[0]
    assert cohort.iloc[0].fillna("")[list(expected)].to_dict() == expected
