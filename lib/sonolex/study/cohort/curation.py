"""The user's `curation.csv`: scans that belong together, and scans to leave out."""

import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from sonolex.errors import InputError
from sonolex.spellings import is_missing, same_ids, squeeze
from sonolex.study.cohort.sheets import find_sheet, read_sheet, some_of

COLUMNS = ("source", "image", "group", "exclude")
_KEEPS = re.compile(r"no?|none|f|false|0+|ok|okay|(keep|kept|include|notexclude|dontexclude|donotexclude).*")


class Curation(NamedTuple):
    groups: pd.Series  # by scan
    excluded: list[str]
    notes: list[str]


def _excludes(cell: str) -> bool:
    """Any reason excludes a scan, but not a word for keeping it or for an empty cell."""
    return not (is_missing(cell) or not squeeze(cell) or _KEEPS.fullmatch(squeeze(cell)))


def read_curation(data: Path, scans: pd.Index) -> Curation:
    if not (path := find_sheet(data, "curation")):
        return Curation(pd.Series(dtype="str"), [], [])
    sheet = read_sheet(path, {name: name for name in COLUMNS})
    problems = [f"{path}: unknown column {heading!r}; use {', '.join(COLUMNS)}" for heading in sheet.unknown]
    groups, reasons = [], {}
    for place, cells in sheet.rows.items():
        scan = f"{cells.get('source')}/{cells.get('image')}".replace("\\", "/")
        if scan not in scans:
            problems.append(f"{path}, {place}, columns source and image: there is no scan {scan!r}")
        if not is_missing(cells.get("group", "")):
            groups.append((scan, cells["group"]))
        if _excludes(cells.get("exclude", "")):
            reasons[scan] = cells["exclude"]
    if problems:
        raise InputError("\n".join(problems))
    names, notes = same_ids([group for _, group in groups], "group")
    if reasons:
        notes.append(f"{len(reasons)} scan(s) are excluded, by {some_of(sorted(set(map(repr, reasons.values()))), 20)}")
    linked = pd.Series([names[group] for _, group in groups], [scan for scan, _ in groups], dtype="str")
    return Curation(linked, list(reasons), sheet.notes + notes)
