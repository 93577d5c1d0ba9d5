"""The files of the profiles that stand beside a run, and their way to a site and back."""

import shutil
from collections.abc import Collection
from pathlib import Path

from sonolex.errors import InputError
from sonolex.files import check_format, read_json, replacing
from sonolex.study.run import FORMAT, MARKER

FOLDER = "beside"
SPLITS, PREDICTIONS = "splits.csv.gz", "predictions.csv.gz"
GZIP = {"method": "gzip", "mtime": 0}


def profile_name(run: Path) -> str | None:
    return read_json(run / MARKER).get("settings", {}).get("name")


def kept_profiles(run_or_site: Path) -> list[Path]:
    return sorted(run_or_site.glob(f"{FOLDER}/[!.]*/"))


def publishable(run: Path, public: Collection[str]) -> dict[str, bytes]:
    """The files of the profiles beside a run, by their names within it. They name scans, so only of these sources."""
    folders = [
        folder for folder in kept_profiles(run) if all(name in public for name in read_json(folder / MARKER)["data"])
    ]
    files = [folder / name for folder in folders for name in (MARKER, SPLITS, PREDICTIONS)]
    return {file.relative_to(run).as_posix(): file.read_bytes() for file in files}


def take_from_site(site: Path, target: Path) -> list[str]:
    """Set beside `target` the profiles that a published site has beside its own. Returns their names."""
    if not (target / MARKER).exists():
        raise InputError(f"{target} is not a run folder.")
    own = {folder.name for folder in kept_profiles(target)} | {profile_name(target)}
    if not (folders := [folder for folder in kept_profiles(site) if folder.name not in own]):
        raise InputError(f"{site} has no profile beside its own that {target} lacks.")
    for folder in folders:
        check_format(read_json(folder / MARKER).get("format"), FORMAT, folder)
        with replacing(target / FOLDER / folder.name) as partial:
            shutil.copytree(folder, partial)
    return [folder.name for folder in folders]
