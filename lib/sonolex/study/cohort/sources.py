"""Read a data folder: each subfolder is a public set, or has a manifest."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, get_args

import pandas as pd

from sonolex.errors import InputError
from sonolex.files import read_json
from sonolex.study.cohort import other_organs
from sonolex.study.cohort.download import lacking
from sonolex.study.cohort.manifest import read_manifest
from sonolex.study.cohort.measuring import measure_files
from sonolex.study.cohort.public_sets import LOADERS
from sonolex.study.cohort.record import CohortScan
from sonolex.study.cohort.sheets import find_sheet
from sonolex.study.cohort.table import to_table
from sonolex.study.profile import OpenSet, Profile
from sonolex.threads import map_in_threads

OPEN_SETS: tuple[str, ...] = get_args(OpenSet)
REVIEW_MARKER = "review.json"


def _folders(data: Path) -> list[Path]:
    return [data] if find_sheet(data, "manifest") else sorted(data.glob("[!.]*/"))


def _reviewed(data: Path) -> dict[Path, str]:
    """The folders whose scans another one labels, each with the name of that one."""
    labels = [
        folder for folder in _folders(data) if (folder / REVIEW_MARKER).exists() and find_sheet(folder, "manifest")
    ]
    return {(folder / read_json(folder / REVIEW_MARKER)["scans"]).resolve(): folder.name for folder in labels}


def require_sources(data: Path, profile: Profile) -> None:
    """Stop if a set that the profile's file names is missing, unless this is a study of the user's own scans."""
    if "sources" not in profile.model_fields_set or any(find_sheet(folder, "manifest") for folder in _folders(data)):
        return
    if missing := lacking(data, profile.sources):
        raise InputError(
            f"The {profile.name} profile names its sources, and {data} lacks {', '.join(missing)}. Add --download, "
            "which also unpacks an archive that is already there, or name other `sources` in a copy of the profile."
        )


class Sources(NamedTuple):
    cohort: pd.DataFrame
    readings: pd.DataFrame  # each reader's labels
    notes: dict[str, str]  # on what was not used
    further: pd.DataFrame  # by scan, the manifests' further columns


def load_sources(data: Path, named: Collection[str] = OPEN_SETS) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, str]]:
    """What a study trains on."""
    return read_sources(data, named)[:3]


def read_sources(data: Path, named: Collection[str] = OPEN_SETS) -> Sources:
    """Every source in a folder.

    Of the open sets, only those that are `named` are read. Every file is checked, and all problems are raised together.
    """
    rows: list[CohortScan] = []
    problems: list[str] = []
    readings: list[dict[str, Any]] = []
    further: dict[str, dict[str, Any]] = {}
    notes = {}
    reviewed = _reviewed(data)
    for folder in _folders(data):
        if folder.resolve() in reviewed:
            notes[folder.name] = f"its scans are read with their labels, from {reviewed[folder.resolve()]}"
        elif manifest := find_sheet(folder, "manifest"):
            # The prefix keeps private scans from ever passing for a public set of the same name.
            source = f"own-{folder.name}" if folder.name in LOADERS else folder.name
            read = read_manifest(manifest, source)
            rows, problems, readings = rows + read.scans, problems + read.problems, readings + read.readings
            further |= {f"{source}/{image}": cells for image, cells in read.further.items()}
            if read.notes:
                notes[f"{folder.name}/{manifest.name}"] = "; ".join(read.notes)
        elif folder.name in OPEN_SETS and folder.name not in named:
            notes[folder.name] = "not used: it is not among the profile's `sources`"
        elif folder.name in LOADERS:
            try:
                listed = list(LOADERS[folder.name](folder))
            except FileNotFoundError as error:
                packed = folder.name in OPEN_SETS and any(folder.glob("*.zip"))
                notes[folder.name] = f"not used: {error}" + ("; --download unpacks its archive" if packed else "")
                continue
            for scan, faults in map_in_threads(measure_files, listed, f"Reading {folder.name}"):
                problems += [message for _, message in faults]
                rows.append(replace(scan, source=folder.name, image=scan.image or scan.path.name))
        elif folder.name != other_organs.FOLDER:
            notes[folder.name] = "not used: it is no known public set, and has no manifest.csv or manifest.xlsx"
    if problems:
        raise InputError("\n".join([f"The data has {len(problems)} problem(s):", *problems]))
    if not rows:
        reasons = [f"{name}: {reason}" for name, reason in notes.items()]
        raise InputError("\n".join([f"No scans in {data}. Expected a manifest or one of {list(LOADERS)}.", *reasons]))
    return Sources(to_table(rows), pd.DataFrame(readings), notes, pd.DataFrame(list(further.values()), list(further)))
