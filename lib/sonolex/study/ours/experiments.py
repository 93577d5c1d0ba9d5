"""The jobs that train our model on each split and test it there."""

import shutil
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

from sonolex.errors import NotRun
from sonolex.files import check_ours, replacing
from sonolex.lexicon import LEXICON
from sonolex.model.bundle import SETTINGS, read_bundle
from sonolex.model.encoder import encoder_file
from sonolex.model.pipeline import Pipeline
from sonolex.study.cohort.record import CohortScan
from sonolex.study.cohort.splits import Split, why_no_split
from sonolex.study.cohort.table import fingerprint, scan_records
from sonolex.study.jobs import Job, run_jobs
from sonolex.study.ours.assembly import Assembly
from sonolex.study.ours.gate import generated_cache, generated_tokens
from sonolex.study.ours.heads import heads_job, locatable
from sonolex.study.ours.testing import held_out_rows
from sonolex.study.ours.tokens import TokenCache
from sonolex.study.run import Run


def _complete(assembly: Assembly, protocol: str, tested: list[CohortScan], folder: Path) -> None:
    """What is tested is the saved bundle, loaded as `describe` loads it."""
    assembly = replace(assembly)  # a copy, whose features are let go with it
    assembly.save(folder / "bundle")
    model = Pipeline.load(read_bundle(folder / "bundle"), encoder_file())
    ablations = assembly.ablations(model) if protocol == "five-fold" else {}
    rows = list(held_out_rows(model, protocol, tested, ablations=ablations))
    pd.DataFrame(rows).to_csv(folder / "predictions.csv", index=False, float_format="%.5f")


def describer_job(run: Run, tokens: TokenCache, split: Split, heads: Job) -> Job:
    scans, trained_on = (
        locatable(run.cohort.loc[split.scans("train", "validation")]),
        run.trained_on(split.scans("train", "validation")),
    )
    assembly = Assembly(
        tokens,
        scans,
        validation=scans.index[scans.index.isin(split.scans("validation"))],
        heads=heads.folder,
        trained_on=trained_on,
    )
    roles = split.roles.dropna()
    key = [
        tokens.settings.mirror,
        asdict(LEXICON),
        asdict(trained_on),
        fingerprint(run.cohort.loc[roles.index]),
        roles.to_dict(),
    ]
    work = partial(_complete, assembly, split.protocol, scan_records(run.cohort.loc[split.scans("test")]))
    return Job.keyed(run, f"sonolex {split.name}", stage="describer", key=key, work=work, needs=[heads])


@dataclass
class Evaluation:
    predictions: pd.DataFrame
    variants: pd.DataFrame  # ablations, and the scans with calipers drawn on or beside another
    history: pd.DataFrame
    bundles: dict[str, Path]  # by split


def _usable_splits(run: Run, protocols: Iterable[str]) -> list[Split]:
    located, known = run.cohort.boxes.notna(), locatable(run.cohort).index
    splits = [s for s in run.splits(*protocols) if s.repeat == 0 and located[s.scans("train")].sum() > 1]
    return [split for split in splits if split.scans("validation").isin(known).any()]


def _predictions(splits: list[Split], jobs: list[Job]) -> pd.DataFrame:
    options = {"dtype": {"category": "str"}, "keep_default_na": False, "na_values": [""]}
    tables = [
        pd.read_csv(job.folder / "predictions.csv", **options).assign(model="sonolex", repeat=0, fold=split.fold)
        for split, job in zip(splits, jobs, strict=True)
        if split.protocol != "final"
    ]
    if not tables:
        raise NotRun("The data is too small to hold any scans out.")
    return pd.concat(tables, ignore_index=True)


def train_sonolex(run: Run, protocols: Iterable[str] = ("five-fold", "test", "external", "final")) -> Evaluation:
    """Train and test our model on the first repeat of each protocol."""
    if not (splits := _usable_splits(run, protocols)):
        raise NotRun(why_no_split(run.cohort, "Our model"))
    tokens = TokenCache(run.profile.sonolex, run.profile.seed, run.cache)
    heads = [heads_job(run, tokens, split) for split in splits]
    describers = [describer_job(run, tokens, split, first) for split, first in zip(splits, heads, strict=True)]
    for title, cache in {"tokens": tokens.store, "decoys": generated_cache(tokens)}.items():
        run.uses(title, cache.folder, cache.versions)
    if not all(job.done for job in (*heads, *describers)):
        tokens.fill(scan_records(locatable(run.cohort)))  # here, once and on all cores, for the jobs to share
        generated_tokens(tokens)
    run_jobs(run, heads, "Finders and outliners")
    run_jobs(run, describers, "Describers")
    rows = _predictions(splits, describers)
    curves = [
        pd.read_csv(job.folder / f"{part}.csv").assign(part=part) for job in heads for part in ("finder", "outliner")
    ]
    bundles = {split.name: job.folder / "bundle" for split, job in zip(splits, describers, strict=True)}
    return Evaluation(rows[rows.variant.isna()], rows[rows.variant.notna()], pd.concat(curves), bundles)


def export_sonolex(run: Run, trained: Path) -> Path:
    check_ours(folder := run.outputs / "bundles/sonolex", SETTINGS)
    with replacing(folder) as partial:
        shutil.copytree(trained, partial)
    return folder
