"""Train and test our model under each protocol, and collect its predictions."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from sonolex.errors import NotRun
from sonolex.model import seen
from sonolex.model.bundle import read_bundle, save_bundle
from sonolex.model.pipeline import SonolexSettings
from sonolex.scans.reading import read_scan
from sonolex.study.cohort.splits import Split, why_no_split
from sonolex.study.ours.heads import locatable
from sonolex.study.ours.plan import Plan, SplitJobs
from sonolex.study.ours.refusals import organs_refused
from sonolex.study.run import Run
from sonolex.threads import map_in_threads

PROTOCOLS = ("final", "external", "five-fold", "test")
CHANGES = ["scan", "variant", "readout", "changed"]


@dataclass
class Evaluation:
    predictions: pd.DataFrame
    variants: pd.DataFrame  # ablations, and the scans altered or beside another
    changes: pd.DataFrame  # for each readout and altered scan, whether the category changed
    history: pd.DataFrame
    bundles: dict[str, Path]  # by split
    organs: pd.DataFrame  # how many scans of other organs the final bundle refuses


def trainable_splits(run: Run, protocols: Iterable[str]) -> list[Split]:
    located, known = run.cohort.boxes.notna(), locatable(run.cohort).index
    repeats = {"five-fold": run.profile.sonolex.repeats}
    splits = [s for protocol in protocols for s in run.splits(protocol) if s.repeat < repeats.get(protocol, 1)]
    return [s for s in splits if located[s.scans("train")].sum() > 1 and s.scans("validation").isin(known).any()]


def _predictions(done: list[SplitJobs]) -> pd.DataFrame:
    options = {"dtype": {"category": "str", "scan category": "str"}, "keep_default_na": False, "na_values": [""]}
    tables = [
        pd.read_csv(jobs.describer.folder / "predictions.csv", **options).assign(
            model="sonolex", repeat=jobs.split.repeat, fold=jobs.split.fold
        )
        for jobs in done
        if jobs.split.protocol != "final"
    ]
    if not tables:
        raise NotRun("The data is too small to hold any scans out.")
    rows = pd.concat(tables, ignore_index=True)
    return rows.reindex(columns=rows.columns.union(CHANGES, sort=False))


def train_sonolex(run: Run, protocols: Iterable[str] = PROTOCOLS) -> Evaluation:
    """Train and test our model on the first repeat of each protocol, and on the profile's repeats of `five-fold`."""
    if not (splits := trainable_splits(run, protocols)):
        raise NotRun(why_no_split(run.cohort, "Our model"))
    done = Plan(run).carry_out(splits)
    rows = _predictions(done)
    curves = [
        pd.read_csv(job.folder / "history.csv").assign(part=part) for jobs in done for part, job in jobs.heads.items()
    ]
    bundles = {jobs.split.name: jobs.describer.folder / "bundle" for jobs in done}
    final = [jobs.describer for jobs in done if jobs.split.protocol == "final"]
    organs = organs_refused(run, final[0]) if final else pd.DataFrame()
    return Evaluation(
        predictions=rows[rows.variant.isna()].drop(columns=["readout", "changed"]).astype({"refused": bool}),
        variants=rows[rows.variant.notna() & rows.readout.isna()],
        changes=rows.loc[rows.readout.notna(), CHANGES],
        history=pd.concat(curves),
        bundles=bundles,
        organs=organs,
    )


def export_sonolex(run: Run, trained: Path) -> Path:
    """The bundle of the `final` split, with a hash of each scan that it learnt from and of their dropped copies."""
    learnt = locatable(run.cohort.loc[run.splits("final")[0].scans("train", "validation")])
    paths = run.every_scan.path[run.every_scan.copies.isin(learnt.copies)]
    hashes = map_in_threads(lambda path: seen.picture_hash(read_scan(path).grey), paths, "Hashing the scans")
    bundle, folder = read_bundle(trained), run.outputs / "bundles/sonolex"
    save_bundle(folder, bundle.settings(SonolexSettings), {**bundle.weights, seen.KEY: seen.as_stored(hashes)})
    return folder
