"""The papers' models as a run of another profile trained them, finished or not, to stand beside this run's."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from sonolex.files import read_json, replacing, write_json
from sonolex.study import ledger
from sonolex.study.beside_files import FOLDER, GZIP, PREDICTIONS, SPLITS, kept_profiles, profile_name
from sonolex.study.carrilero.regression import assign_categories, fit_split
from sonolex.study.carrilero.rule_effects import apply_rules_to
from sonolex.study.cohort.splits import protocol_splits
from sonolex.study.networks.experiments import PROTOCOLS, JobKey, collect, with_boxes
from sonolex.study.profile import Profile
from sonolex.study.run import FORMAT, MARKER, Run
from sonolex.study.stages import are_current


class OtherProfile(NamedTuple):
    profile: Profile
    predictions: pd.DataFrame  # empty if it finished nothing, or was run on other data


def _finished_jobs(run: Path) -> dict[JobKey, Path]:
    jobs = {}
    for folder in sorted(ledger.in_use(run, run, merged=False)):
        if (record := ledger.job_record(folder)) and (folder / "search.csv").exists() and are_current(record.stages):
            model, split = record.title.rsplit(" ", 1)
            protocol, repeat, fold = split.split("/")
            jobs[model, protocol, int(repeat), int(fold)] = folder
    return jobs


def set_beside(source: Path, target: Path) -> str | None:
    """Keep the predictions of `source` in `target`, if it has any and another profile. Returns that profile's name."""
    name = profile_name(source)
    if name is None or name == profile_name(target) or not (jobs := _finished_jobs(source)):
        return None
    record = read_json(source / MARKER)
    settings = {key: value for key, value in record["settings"].items() if key not in ("weights", "compute")}  # paths
    kept = {"format": FORMAT, "settings": settings, "data": record["data"]}
    with replacing(target / FOLDER / name) as partial:
        write_json(partial / MARKER, kept | {"environments": ledger.environments(source, source)})
        pd.read_csv(source / "splits.csv", dtype="str").to_csv(partial / SPLITS, index=False, compression=GZIP)
        collect(jobs, "predictions.csv").to_csv(partial / PREDICTIONS, index=False, compression=GZIP)
    return name


def _finished_predictions(folder: Path, cohort: pd.DataFrame) -> pd.DataFrame:
    """Of each model, protocol and repeat that has all its folds, with the regression's category and the rules."""
    table = pd.read_csv(folder / SPLITS, index_col="scan", dtype="str")
    splits = with_boxes(protocol_splits(table, *PROTOCOLS), cohort)
    rows = pd.read_csv(folder / PREDICTIONS, dtype={"category": "str"}, keep_default_na=False, na_values=[""])

    def has_all_folds(part: pd.DataFrame) -> bool:
        own = part.protocol.iloc[0].removesuffix("-manual"), part.repeat.iloc[0]
        return set(part.fold) == {split.fold for split in splits if (split.protocol, split.repeat) == own}

    rows = rows.groupby(["model", "protocol", "repeat"]).filter(has_all_folds)
    if rows.empty:
        return rows
    rows["category"] = assign_categories(rows, {split.name: fit_split(cohort, split) for split in splits})
    return apply_rules_to(rows)


def other_profiles(run: Run) -> list[OtherProfile]:
    """Those that `sonolex merge` has set beside this run."""
    found = []
    for folder in kept_profiles(run.folder):
        record = read_json(folder / MARKER)
        rows = _finished_predictions(folder, run.cohort) if record["data"] == run.record["data"] else pd.DataFrame()
        found.append(OtherProfile(Profile.model_validate(record["settings"]), rows))
    return found
