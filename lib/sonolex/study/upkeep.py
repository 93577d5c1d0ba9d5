"""What a user can do to a run's stored work: force it, prune it, and merge another run's into it."""

from pathlib import Path

import pandas as pd

from sonolex.errors import InputError
from sonolex.files import check_format, read_json
from sonolex.study import ledger
from sonolex.study.results import ResultFolder
from sonolex.study.run import FORMAT, MARKER, Run, lock_run


def force(run: Run, *names: str) -> int:
    """Have jobs computed again at their next use, by their stage, model or title. Returns their number."""
    forced = {path for name in names for path in ledger.to_force(run.folder, name)}
    jobs = {path.name for path in forced if path.parent.name == "jobs"}
    for outputs in ledger.study_and_trials(run.folder):
        ledger.remove(ResultFolder(outputs / "results").resting_on(jobs))
    ledger.remove(forced)
    return len(jobs)


def _check_run(folder: Path) -> None:
    if not (folder / MARKER).exists():
        raise InputError(f"{folder} is not a run folder.")
    check_format(read_json(folder / MARKER).get("format"), FORMAT, folder)


def outdated_caches(folder: Path) -> list[Path]:
    cohort = folder / "cohort.csv"
    return ledger.outdated_features(folder, set(pd.read_csv(cohort, dtype="str").digest)) if cohort.exists() else []


def prune(folder: Path, dry_run: bool = False) -> dict[Path, int]:
    """Delete the jobs and features that neither the study nor a trial uses any more. Returns each one's bytes."""
    _check_run(folder)
    if not (folder / "current").exists():
        raise InputError(f"{folder} does not record which jobs it uses. Run `sonolex reproduce --out {folder}` first.")
    with lock_run(folder):
        outdated = [*ledger.outdated_jobs(folder), *outdated_caches(folder)]
        sizes = {path: sum(file.stat().st_size for file in (path, *path.rglob("*"))) for path in outdated}
        if not dry_run:
            ledger.remove(outdated)
    return sizes


def merge_runs(source: Path, target: Path) -> int:
    _check_run(source)
    _check_run(target)
    return ledger.merge_jobs(source, target)
