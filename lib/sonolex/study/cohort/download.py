"""Fetch the open data sets, checked against their published checksums where there are any."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import pooch

from sonolex.files import replacing
from sonolex.progress import is_watched


class Download(NamedTuple):
    name: str
    url: str
    sha256: str | None  # None where the publisher gives none


_TCIA = "https://www.cancerimagingarchive.net/wp-content/uploads"
_MENDELEY = "https://data.mendeley.com/public-files/datasets/k8t3gnx9h6/files"
# By source, the folder or file that each download becomes.
DOWNLOADS = {
    "breast/BrEaST-Lesions_USG-images_and_masks": Download(
        "breast.zip",
        f"{_TCIA}/BrEaST-Lesions_USG-images_and_masks-Dec-15-2023.zip",
        "c32e49cdfa54042e065582d0cb35978b5fc5e5b5e461b33bf773fb50cfdad355",
    ),
    "breast/BrEaST-Lesions-USG-clinical-data-Dec-15-2023.xlsx": Download(
        "breast.xlsx",
        f"{_TCIA}/BrEaST-Lesions-USG-clinical-data-Dec-15-2023.xlsx",
        "89a8874496a6f1f93960390b963f7369b90f7e72ee08a738f2d17e37f5eff8bf",
    ),
    "busi/Dataset_BUSI_with_GT": Download(
        "busi.zip",
        "https://scholar.cu.edu.eg/Dataset_BUSI.zip",
        "b2ce09f6063a31a73f628b6a6ee1245187cbaec225e93e563735691d68654de7",
    ),
    "busi/dataset_comment_list.csv": Download(
        "audit.csv",
        f"{_MENDELEY}/41d7e047-07b3-4a4a-b89f-b9b70f6e9285/file_downloaded",
        "e3c2abc0ce027401dc717bf8a7ec76442e30c3cda2df32a0bc8aa197ff1c74a4",
    ),
    "uclm/BUS-UCLM": Download(
        "uclm.zip", "https://prod-dcd-datasets-cache-zipfiles.s3.eu-west-1.amazonaws.com/7fvgj4jsp7-1.zip", None
    ),
    "busbra/BUSBRA": Download(
        "busbra.zip",
        "https://zenodo.org/records/8231412/files/BUSBRA.zip?download=1",
        "ba3e6ed19cc37c682d8d39e25435bbf8a555a12cb7e641b5f2117685c95580ff",
    ),
}
_ELSEWHERE = {"busi.zip": " Kaggle has it too, as aryashah2k/breast-ultrasound-images-dataset."}


def download(data: Path, downloads: Mapping[str, Download] = DOWNLOADS) -> list[str]:
    """Fetch what `data` lacks. Returns instructions for whatever could not be fetched."""
    instructions = []
    for place, item in downloads.items():
        if (data / place).exists():
            continue
        try:
            with tempfile.TemporaryDirectory() as scratch:
                checksum = item.sha256 and f"sha256:{item.sha256}"
                file = pooch.retrieve(item.url, checksum, item.name, scratch, progressbar=is_watched())
                if item.name.endswith(".zip"):
                    shutil.unpack_archive(file, unpacked := Path(scratch) / "unpacked")
                    inside = unpacked / Path(place).name
                    file = inside if inside.exists() else unpacked
                with replacing(data / place) as partial:
                    shutil.move(file, partial)
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if "hash" in str(error) else type(error).__name__
            instructions.append(
                f"Could not fetch {place} ({cause}). Get {item.url} yourself and put it, unpacked, at {data / place}."
                + _ELSEWHERE.get(item.name, "")
            )
    return instructions
