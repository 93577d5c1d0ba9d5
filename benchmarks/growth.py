"""Peak memory of the stages that could grow with the cohort, on generated data.

Usage: growth.py SCANS FOLDER [STAGE ...]
Each stage runs in a process of its own, as one job does. FOLDER keeps the phantoms and the run between calls.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from sonolex.model.encoder import BLOCKS
from sonolex.model.measures import MEASURES, REGIONS, Features
from sonolex.scans.duplicates import Match, find_duplicates
from sonolex.study import cleaning
from sonolex.study.carrilero.detection import train_detector
from sonolex.study.carrilero.models import ATTENTION
from sonolex.study.cohort.audit import read_audit
from sonolex.study.cohort.curation import read_curation
from sonolex.study.cohort.phantoms import draw_labels, write_phantoms
from sonolex.study.cohort.published import published_folds
from sonolex.study.cohort.sources import load_sources
from sonolex.study.cohort.splits import make_splits
from sonolex.study.networks.experiments import train_models
from sonolex.study.ours.experiments import train_sonolex
from sonolex.study.ours.networks import WIDTH
from sonolex.study.ours.readout import MeasuredNodules, ReadoutInputs, fit_scores
from sonolex.study.ours.scores import READOUT_VIEWS
from sonolex.study.profile import profile_path
from sonolex.study.run import Run

COUNT, FOLDER = int(sys.argv[1]), Path(sys.argv[2]).resolve() / sys.argv[1]
DATA, NO_PAIRS = FOLDER / "data", pd.DataFrame(columns=Match._fields).astype(Match.__annotations__)


def open_run() -> Run:
    """The smallest pictures and one epoch: what is measured is what grows with the number of scans."""
    profile = yaml.safe_load(profile_path("demo").read_text())
    profile["first_paper"] |= {"size": 66, "epochs": 1, "cached_views": 1}
    head = {"epochs": 1, "batch": 32, "learning_rate": 1e-3}
    profile["sonolex"] |= {"scan_size": 56, "zoom_size": 56, "views": 1, "finder": head, "outliner": head}
    profile["yolo"] |= {"size": 64, "epochs": 1, "batch": 32}
    (FOLDER / "profile.yaml").write_text(yaml.safe_dump(profile))
    return Run.open(str(FOLDER / "profile.yaml"), DATA, FOLDER / "run")


def cohort() -> None:
    """Reading, cleaning and splitting, without the search for copies."""
    if not DATA.exists():
        write_phantoms(DATA, COUNT, seed=0)
    run, scans = open_run(), load_sources(DATA)[0]
    published, marks = published_folds(scans), pd.Series(index=scans.index, dtype="str")
    lists = read_audit(DATA, scans.index), read_curation(DATA, scans.index)
    table = cleaning.clean(scans, NO_PAIRS, marks, *lists, published=published)
    run.save_cohort(table, make_splits(table, run.profile.splits, 0, published))


def copies() -> None:
    print(f"  {len(find_duplicates(open_run().cohort.path))} groups of copies, of 5 planted")


def readout() -> None:
    """At the full model's size: all views of each nodule, and all labels known."""
    rng, width = np.random.default_rng(0), WIDTH * len(BLOCKS)
    labels = pd.DataFrame([draw_labels(rng, n % 2 == 0) | {"group": n, "malignant": n % 2 * 1.0} for n in range(COUNT)])
    shapes = (len(REGIONS) + 1, width), (len(REGIONS), width), len(MEASURES)
    features = (Features(*(rng.random(shape, np.float32) for shape in shapes)) for _ in range(READOUT_VIEWS * COUNT))
    fit_scores(MeasuredNodules.gather(labels.assign(orientation="parallel"), READOUT_VIEWS, features), ReadoutInputs())


def detector() -> None:
    train_detector(open_run())


def papers() -> None:
    train_models(open_run(), {"attention": ATTENTION}, ["test"])


def ours() -> None:
    train_sonolex(open_run(), ["test"])


STEPS = {step.__name__: step for step in (cohort, copies, readout, detector, papers, ours)}
if len(sys.argv) == 4:
    FOLDER.mkdir(parents=True, exist_ok=True)
    start = time.perf_counter()
    STEPS[sys.argv[3]]()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{sys.argv[3]}, {COUNT} scans: {peak:.2f} GiB, {time.perf_counter() - start:.0f} s", flush=True)
else:
    for name in sys.argv[3:] or STEPS:
        subprocess.run([sys.executable, *sys.argv[:3], name], check=True)
