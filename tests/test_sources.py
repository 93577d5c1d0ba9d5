import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import sonolex
from PIL import Image

from sonolex.errors import InputError
from sonolex.study.cohort.download import DOWNLOADS, Download, download
from sonolex.study.cohort.other_organs import other_organs
from sonolex.study.cohort.phantoms import example_phantom
from sonolex.study.cohort.record import CohortScan
from sonolex.study.cohort.sources import load_sources, require_sources
from sonolex.study.cohort.table import scan_records, to_table
from sonolex.study.profile import load_profile

BOX = [40, 50, 140, 90]


def pair(folder, image, *masks):
    mask = np.zeros((300, 380), np.uint8)
    mask[50:90, 40:140] = 255
    for name, pixels in [(image, example_phantom()), *((name, mask) for name in masks)]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / name)


def test_breast(tmp_path):
    pair(tmp_path / "breast/images", "case001.png", "case001_tumor.png", "case001_other1.png")
    pair(tmp_path / "breast/images", "case002.png")
    nodule = {
        **{"CaseID": 1, "Image_filename": "case001.png", "Mask_tumor_filename": "case001_tumor.png"},
        **{"Mask_other_filename": "case001_other1.png", "Pixel_size": 0.008, "Age": "not available"},
        **{"Tissue_composition": "homogeneous: fat", "Shape": "irregular", "Echogenicity": "complex cystic/solid"},
        **{"Margin": "not circumscribed - angular&spiculated", "Posterior_features": "no", "Halo": "yes"},
        **{"Interpretation": "Suspicion of malignancy&Fibroadenoma", "BIRADS": "4b", "Classification": "malignant"},
    }
    normal = {"CaseID": 2, "Image_filename": "case002.png", "Pixel_size": 0.01, "Classification": "normal"}
    pd.DataFrame([nodule, normal]).to_excel(tmp_path / "breast/table.xlsx")
    cohort = load_sources(tmp_path)[0]
    first = cohort.loc["breast/case001.png"]
    labels = ["margin", "echogenicity", "posterior", "halo", "category", "suggestivity", "orientation"]
    assert list(first[labels]) == [
        "spiculated",
        "complex",
        "none",
        "present",
        "4B",
        "no clear suggestivity",
        "parallel",
    ]
    assert list(first[["angular", "indistinct", "malignant", "pixel_mm"]]) == [1, 0, 1, 0.08]
    assert np.isnan(first.age) and first.orientation_from_mask and first.boxes.count("\n") == 1
    assert list(cohort.normal) == [False, True] and cohort.malignant.isna().iloc[1]


def test_the_other_layouts(tmp_path):
    busi = tmp_path / "busi/Dataset_BUSI_with_GT"
    pair(busi / "benign", "benign (1).png", "benign (1)_mask.png", "benign (1)_mask_1.png")
    pair(busi / "malignant", "malignant (1).png", "malignant (1)_mask.png")
    pair(busi / "normal", "normal (1).png")
    for side in "lr":
        pair(tmp_path / "busbra/BUSBRA", f"Images/bus_0001-{side}.png", f"Masks/mask_0001-{side}.png")
    (tmp_path / "busbra/BUSBRA/bus_data.csv").write_text(
        "ID,Case,Histology,Pathology,BIRADS,Height\nbus_0001-l,1,cyst,benign,2,1\nbus_0001-r,1,cyst,benign,4,1\n"
    )
    pair(tmp_path / "dataset-b", "original/000007.png", "GT/000007.png")
    pd.DataFrame({"Image": [7], "Type": "Benign", "Diagnosis": "CYST"}).to_excel(tmp_path / "dataset-b/DatasetB.xlsx")
    pair(tmp_path / "busis", "Original/case1.bmp", "GT/case1_GT.bmp")
    pair(tmp_path / "busis", "Original/case2.png", "GT/case0002.png")
    (tmp_path / "busis/BUSIS562.csv").write_text("img name,tumor type\ncase0001,M\ncase0002,\n")

    cohort, _, unused = load_sources(tmp_path)
    assert cohort.malignant.fillna(-1).to_dict() == {
        **{"busbra/bus_0001-l.png": 0, "busbra/bus_0001-r.png": 0, "dataset-b/000007.png": 0},
        **{"busi/benign (1).png": 0, "busi/malignant (1).png": 1, "busi/normal (1).png": -1},
        **{"busis/case1.bmp": 1, "busis/case2.png": -1},
    }
    assert (cohort.loc[~cohort.normal, ["left", "top", "right", "bottom"]] == BOX).all(axis=None)
    busbra = cohort[cohort.source == "busbra"]
    assert (
        list(busbra.category.fillna("")) == ["2", ""] and set(busbra.patient) == {"1"} and set(busbra.height) == {300}
    )
    assert cohort.simple_cyst["dataset-b/000007.png"] and not unused

    shutil.rmtree(tmp_path / "busbra/BUSBRA/Images")
    cohort, _, unused = load_sources(tmp_path)
    assert "Images" in unused["busbra"] and len(cohort) == 6


def test_bus_uclm_as_its_publishers_save_it(tmp_path):
    folder = tmp_path / "uclm/BUS-UCLM Breast ultrasound lesion segmentation dataset/BUS-UCLM"
    cases = {"ALWI_000.png": "Malignant", "ALWI_001.png": "Normal", "CHCO_000.png": "Benign", "HESN_000.png": "Benign"}
    for name in cases:
        pair(folder, f"images/{name}", f"masks/{name}")
    lines = ["Image;Resolution;Label;Doppler;Marks;Combined", *(f"{n};380x300;{c};Y;No;No" for n, c in cases.items())]
    (folder / "INFO.csv").write_text("\n".join(lines), encoding="utf-8-sig")
    cohort = load_sources(tmp_path)[0]
    assert list(cohort.patient) == ["ALWI", "ALWI", "CHCO"] and list(cohort.normal) == [False, True, False]
    assert list(cohort.malignant.fillna(-1)) == [1, -1, 0] and list(cohort.boxes.notna()) == [True, False, True]


def test_other_organs_stay_out_of_the_cohort_and_a_patients_scans_stay_together(tmp_path):
    pair(tmp_path / "busi/benign", "benign (1).png", "benign (1)_mask.png")
    for patient in range(20):
        pair(tmp_path / "other-organs/thyroid", f"{patient}_1.png", f"raw/{patient}_2.png")
    cohort, _, notes = load_sources(tmp_path)
    assert len(cohort) == 1 and not notes
    learnt, tested = (
        {s.path.name.split("_")[0] for s in other_organs(tmp_path, training)} for training in (True, False)
    )
    assert learnt and not learnt & tested and len(learnt | tested) == 20


def test_a_folder_without_scans_is_an_error(tmp_path):
    with pytest.raises(InputError, match="No scans"):
        load_sources(tmp_path)


class Publisher(SimpleHTTPRequestHandler):
    def do_GET(self):
        return self.send_error(403) if "python-requests" in self.headers["User-Agent"] else super().do_GET()


def test_download_checks_sums_and_gives_each_failure_after_fetching_the_rest(tmp_path):
    pair(tmp_path / "packed/Set", "a.png")
    archive = shutil.make_archive(tmp_path / "served/set", "zip", tmp_path / "packed")
    checksum = hashlib.sha256((tmp_path / archive).read_bytes()).hexdigest()
    with HTTPServer(("127.0.0.1", 0), partial(Publisher, directory=tmp_path / "served")) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        good = Download("set.zip", f"http://127.0.0.1:{server.server_port}/set.zip", checksum, "a.png")
        offered = {
            "gone/Set": good._replace(url=f"{good.url}.gone"),
            "altered/Set": good._replace(sha256="0" * 64),
            "good/Set": good,
            "unnamed/Set": good,
        }
        with pytest.raises(InputError, match=r"(?s)gone/Set: 404.*set\.zip\.gone.*altered/Set: SHA256"):
            download(tmp_path / "data", ["gone", "altered", "good"], offered)
        server.shutdown()
    assert list((tmp_path / "data").rglob("*.*")) == [tmp_path / "data/good/Set/a.png"]
    (tmp_path / "data/good/Set").rename(tmp_path / "data/good/moved")
    download(tmp_path / "data", ["good"], offered)  # the server is gone, so nothing may be fetched again
    assert not (tmp_path / "data/good/Set").exists()


def test_kaggles_archive_of_busi_serves_as_it_is(tmp_path):
    pair(tmp_path / "packed/Dataset_BUSI_with_GT/benign", "benign (1).png", "benign (1)_mask.png")
    archive = Path(shutil.make_archive(tmp_path / "data/busi/archive", "zip", tmp_path / "packed"))
    place = "busi/Dataset_BUSI_with_GT"
    download(tmp_path / "data", ["busi"], {place: DOWNLOADS[place]._replace(url="unreachable")})
    assert list(load_sources(tmp_path / "data")[0].index) == ["busi/benign (1).png"] and archive.exists()


def test_only_the_named_open_sets_are_read_and_a_missing_one_stops_the_study(tmp_path):
    pair(tmp_path / "data/busi/benign", "benign (1).png", "benign (1)_mask.png")
    (tmp_path / "data/busbra").mkdir()
    assert "`sources`" in load_sources(tmp_path / "data", load_profile("cpu").sources)[2]["busbra"]
    done = sonolex("reproduce", "--profile", "cpu", "--data", tmp_path / "data", cwd=tmp_path)
    assert done.returncode == 1 and "uclm/BUS-UCLM" in done.stderr and not (tmp_path / "runs").exists()


def test_a_study_of_ones_own_scans_needs_no_public_set(phantoms, tmp_path):
    require_sources(phantoms, load_profile("cpu"))
    with pytest.raises(InputError, match="lacks breast"):
        require_sources(tmp_path, load_profile("cpu"))


def test_a_record_survives_the_table_and_refuses_a_misspelt_label(phantoms):
    cohort = load_sources(phantoms)[0]
    pd.testing.assert_frame_equal(to_table(scan_records(cohort)), cohort)
    for labels in ({"shap": "oval"}, {"shape": "ovall"}):
        with pytest.raises(InputError, match="no label of the lexicon"):
            CohortScan(path=phantoms, labels=labels)


def test_a_scan_has_one_digest_in_any_lossless_format(tmp_path):
    for name, mode in {"a.png": "L", "b.png": "RGBA", "c.bmp": "RGB"}.items():
        Image.fromarray(example_phantom()).convert(mode).save(tmp_path / name)
    Image.fromarray(example_phantom()[::-1]).save(tmp_path / "d.png")
    (tmp_path / "manifest.csv").write_text("image,patient\na.png,1\nb.png,2\nc.bmp,3\nd.png,4")
    assert list(pd.factorize(load_sources(tmp_path)[0].digest)[0]) == [0, 0, 0, 1]
