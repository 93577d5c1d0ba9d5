"""Fetch the open data sets, checked against their published checksums where there are any."""

import shutil
import tempfile
import zipfile
from collections.abc import Collection, Mapping
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import pooch

from sonolex.errors import InputError
from sonolex.files import replacing
from sonolex.progress import is_watched


class Download(NamedTuple):
    name: str
    url: str
    sha256: str | None  # None where the publisher gives none
    holds: str  # a file's name or pattern, by which it is known wherever a user has put it


_TCIA = "https://www.cancerimagingarchive.net/wp-content/uploads"
_MENDELEY = "https://data.mendeley.com/public-files/datasets/k8t3gnx9h6/files"
# By source, the folder or file that each download becomes.
DOWNLOADS = {
    "breast/BrEaST-Lesions_USG-images_and_masks": Download(
        "breast.zip",
        f"{_TCIA}/BrEaST-Lesions_USG-images_and_masks-Dec-15-2023.zip",
        "c32e49cdfa54042e065582d0cb35978b5fc5e5b5e461b33bf773fb50cfdad355",
        "case???.png",
    ),
    "breast/BrEaST-Lesions-USG-clinical-data-Dec-15-2023.xlsx": Download(
        "breast.xlsx",
        f"{_TCIA}/BrEaST-Lesions-USG-clinical-data-Dec-15-2023.xlsx",
        "89a8874496a6f1f93960390b963f7369b90f7e72ee08a738f2d17e37f5eff8bf",
        "*.xlsx",
    ),
    "busi/Dataset_BUSI_with_GT": Download(
        "busi.zip",
        "https://scholar.cu.edu.eg/Dataset_BUSI.zip",
        "b2ce09f6063a31a73f628b6a6ee1245187cbaec225e93e563735691d68654de7",
        "benign (*).png",
    ),
    "busi/dataset_comment_list.csv": Download(
        "audit.csv",
        f"{_MENDELEY}/41d7e047-07b3-4a4a-b89f-b9b70f6e9285/file_downloaded",
        "e3c2abc0ce027401dc717bf8a7ec76442e30c3cda2df32a0bc8aa197ff1c74a4",
        "dataset_comment_list.csv",
    ),
    "uclm/BUS-UCLM": Download(
        "uclm.zip",
        "https://prod-dcd-datasets-cache-zipfiles.s3.eu-west-1.amazonaws.com/7fvgj4jsp7-1.zip",
        None,
        "INFO.csv",
    ),
    "busbra/BUSBRA": Download(
        "busbra.zip",
        "https://zenodo.org/records/8231412/files/BUSBRA.zip?download=1",
        "ba3e6ed19cc37c682d8d39e25435bbf8a555a12cb7e641b5f2117685c95580ff",
        "bus_????-?.png",
    ),
}
_ELSEWHERE = {
    "busi.zip": " Kaggle has it too, as aryashah2k/breast-ultrasound-images-dataset, and its archive serves as it is."
}


def _source(place: str) -> str:
    return place.split("/")[0]


def lacking(data: Path, sources: Collection[str], downloads: Mapping[str, Download] = DOWNLOADS) -> list[str]:
    """The places of these sources' downloads that `data` does not have."""
    wanted = {place: item for place, item in downloads.items() if _source(place) in sources}
    return [place for place, item in wanted.items() if not any((data / _source(place)).rglob(item.holds))]


def _brought(data: Path, place: str, item: Download) -> Path | None:
    """An archive of it that the user has put in its source's folder, under any name."""
    for archive in filter(zipfile.is_zipfile, sorted((data / _source(place)).glob("*.zip"))):
        with zipfile.ZipFile(archive) as opened:
            if any(PurePosixPath(name).match(item.holds) for name in opened.namelist()):
                return archive
    return None


def _fetched(item: Download, folder: Path) -> Path:
    # Zenodo has refused the default User-Agent of requests.
    agent = {"User-Agent": f"sonolex/{version('sonolex')}"}
    downloader = pooch.HTTPDownloader(progressbar=is_watched(), headers=agent)
    checksum = item.sha256 and f"sha256:{item.sha256}"
    return Path(pooch.retrieve(item.url, checksum, item.name, folder, downloader=downloader))


def _put(data: Path, place: str, item: Download) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if item.name.endswith(".zip"):
            archive = _brought(data, place, item) or _fetched(item, Path(scratch))
            shutil.unpack_archive(archive, unpacked := Path(scratch) / "unpacked")
            inside = unpacked / Path(place).name
            file = inside if inside.exists() else unpacked
        else:
            file = _fetched(item, Path(scratch))
        with replacing(data / place) as partial:
            shutil.move(file, partial)


def download(data: Path, sources: Collection[str], downloads: Mapping[str, Download] = DOWNLOADS) -> None:
    """Fetch what `data` lacks of these sources. A failure is raised only once all the others have been fetched."""
    failures = []
    for place in lacking(data, sources, downloads):
        item = downloads[place]
        if (data / place).exists():
            failures.append(f"{data / place} holds nothing named {item.holds}. Move it away, and it will be fetched.")
            continue
        try:
            _put(data, place, item)
        except (OSError, ValueError, zipfile.BadZipFile) as error:
            failures.append(
                f"Could not fetch {place}: {error}\n  Get {item.url} yourself, put it in {data / _source(place)}, "
                f"and run this again.{_ELSEWHERE.get(item.name, '')}"
            )
    if failures:
        raise InputError("\n".join(failures))
