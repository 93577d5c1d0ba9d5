"""Ultrasound scans of other organs, from which our model learns what is no breast. They are optional.

They lie in the data folder as `other-organs/ORGAN/`, at any depth below that.
"""

import re
from pathlib import Path

from sonolex.errors import InputError
from sonolex.scans.folders import list_scans
from sonolex.study.cohort.lots import PUBLISHED_SEED, lot
from sonolex.study.cohort.measuring import measure_files
from sonolex.study.cohort.record import CohortScan
from sonolex.threads import map_in_threads

FOLDER = "other-organs"
TRAINING_SHARE = 0.2  # a linear check needs few, and the others test it


def _for_training(organ: str, path: Path) -> bool:
    """By the number that its name starts with, which in the public sets is the patient's."""
    return lot(PUBLISHED_SEED, organ, re.split(r"(?<=\d)\D", path.name)[0]) < TRAINING_SHARE


def other_organs(data: Path | None, training: bool) -> list[CohortScan]:
    """Those to learn from, or those to test on. The organ is their source."""
    listed = [
        CohortScan(path=path, source=folder.name, image=path.relative_to(folder).as_posix(), normal=True)
        for folder in (sorted((data / FOLDER).glob("[!.]*/")) if data else ())
        for path in list_scans(folder)
        if _for_training(folder.name, path) == training
    ]
    measured = map_in_threads(measure_files, listed, "Reading other organs")
    if problems := [message for _, faults in measured for _, message in faults]:
        raise InputError("\n".join([f"{FOLDER} has {len(problems)} problem(s):", *problems]))
    return [scan for scan, _ in measured]
