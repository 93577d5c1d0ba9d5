"""Read a data folder: each subfolder is a public set, or has a manifest."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from sonolex.errors import InputError
from sonolex.study.cohort import other_organs
from sonolex.study.cohort.manifest import read_manifest
from sonolex.study.cohort.measuring import measure_files
from sonolex.study.cohort.public_sets import LOADERS
from sonolex.study.cohort.record import CohortScan
from sonolex.study.cohort.sheets import find_sheet
from sonolex.study.cohort.table import to_table
from sonolex.threads import map_in_threads


def load_sources(data: Path) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, str]]:
    """The cohort of every source in a folder, each reader's labels, and notes on what in it was not used.

    Every file is checked, and all problems are raised together.
    """
    rows: list[CohortScan] = []
    problems: list[str] = []
    readings: list[dict[str, Any]] = []
    notes = {}
    for folder in [data] if find_sheet(data, "manifest") else sorted(data.glob("[!.]*/")):
        if manifest := find_sheet(folder, "manifest"):
            # The prefix keeps private scans from ever passing for a public set of the same name.
            source = f"own-{folder.name}" if folder.name in LOADERS else folder.name
            read = read_manifest(manifest, source)
            rows, problems, readings = rows + read.scans, problems + read.problems, readings + read.readings
            if read.notes:
                notes[f"{folder.name}/{manifest.name}"] = "; ".join(read.notes)
        elif folder.name in LOADERS:
            try:
                listed = list(LOADERS[folder.name](folder))
            except FileNotFoundError as error:
                notes[folder.name] = f"not used: {error}"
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
    return to_table(rows), pd.DataFrame(readings), notes
