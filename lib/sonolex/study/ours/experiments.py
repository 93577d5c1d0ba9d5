"""The jobs that train our model on each split and evaluate it there."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from sonolex.errors import NotRun
from sonolex.files import code_version
from sonolex.study.carrilero.export import provenance
from sonolex.study.cohort.splits import Split, why_no_split
from sonolex.study.cohort.table import fingerprint
from sonolex.study.jobs import Job, run_jobs
from sonolex.study.ours import gate
from sonolex.study.ours.assembly import assemble
from sonolex.study.ours.heads import heads_job, views_for
from sonolex.study.ours.views import Views
from sonolex.study.run import Run

CODE = [*gate.CODE, "study/ours/readout", "model/readout", "model/measures", "model/locator", "scans/overlays"]
CODE += ["study/ours/experiments", "study/ours/assembly", "study/ours/testing", "model/pipeline", "model/bundle"]
CODE += ["model/risk", "study/ours/risk", "description/nodule", "study/carrilero/rules", "lexicon"]


def _complete(views: Views, cohort: pd.DataFrame, split: Split, heads: Path, about: Any, folder: Path) -> None:
    evaluate = assemble(views, cohort, split, heads, about, folder / "bundle")
    tested = list(cohort.loc[split.scans("test")].itertuples())
    rows = [found for number, row in enumerate(tested) for found in evaluate(row, neighbour=tested[number - 1])]
    pd.DataFrame(rows).to_csv(folder / "predictions.csv", index=False, float_format="%.5f")


@dataclass
class Evaluation:
    predictions: pd.DataFrame
    variants: pd.DataFrame  # ablations, and the scans with calipers drawn on or beside another
    history: pd.DataFrame
    bundles: dict[str, Path]  # by split


def train_sonolex(run: Run, protocols: tuple[str, ...] = ("five-fold", "test", "external", "final")) -> Evaluation:
    """Train and evaluate our model on the first repeat of each protocol."""
    views, located = views_for(run), run.cohort.boxes.notna()
    splits = [s for s in run.splits(*protocols) if s.repeat == 0 and located[s.scans("train")].sum() > 1]
    splits = [split for split in splits if split.scans("validation").isin(views.scans.index).any()]
    if not splits:
        raise NotRun(why_no_split(run.cohort, "Our model"))
    heads, jobs = [heads_job(run, views, split) for split in splits], []
    for split, first in zip(splits, heads, strict=True):
        about = provenance(run, split.scans("train", "validation"))
        key = [first.folder.name, views.settings.mirror, fingerprint(run.cohort), split.roles.dropna().to_dict(), about]
        work = partial(_complete, views, run.cohort, split, first.folder, about)
        jobs.append(Job.keyed(run, f"sonolex {split.name}", [*key, code_version(*CODE)], work))
    if not all(job.done for job in jobs):
        views.arrays()  # computed here, once and on all cores, for the jobs to share
        gate.generated(views)
        run_jobs(heads, run.profile.compute, "Finders and outliners")
        run_jobs(jobs, run.profile.compute, "Describers")
    tables = [
        pd.read_csv(
            job.folder / "predictions.csv", dtype={"category": "str"}, keep_default_na=False, na_values=[""]
        ).assign(model="sonolex", repeat=0, fold=split.fold)
        for split, job in zip(splits, jobs, strict=True)
        if split.protocol != "final"
    ]
    if not tables:
        raise NotRun("The data is too small to hold any scans out.")
    rows = pd.concat(tables, ignore_index=True)
    curves = [
        pd.read_csv(job.folder / f"{part}.csv").assign(part=part) for job in heads for part in ("finder", "outliner")
    ]
    bundles = {split.name: job.folder / "bundle" for split, job in zip(splits, jobs, strict=True)}
    return Evaluation(rows[rows.variant.isna()], rows[rows.variant.notna()], pd.concat(curves), bundles)
