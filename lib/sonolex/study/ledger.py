"""Which of a run's jobs and caches are in use, and forcing, pruning and merging them.

`current/` has a small file for each job's title, and for each cache, that names the folder last used for it.
"""

import json
import shutil
import tempfile
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any
from urllib.parse import quote

from sonolex.errors import InputError
from sonolex.files import SCRATCH, read_json, replacing
from sonolex.study.stages import STAGES, Versions, versions_of

JOB_RECORD = "job.json"
MERGED = "merged "  # before the name of a job that is only kept from pruning, until the next whole study


@dataclass(frozen=True)
class JobRecord:
    title: str
    stages: Versions
    needs: list[str]  # the jobs whose outputs it read
    environment: dict[str, str]


def job_record(folder: Path) -> JobRecord | None:
    """None for a job of the first release, which no later one can reuse."""
    return JobRecord(**read_json(folder / JOB_RECORD)) if (folder / JOB_RECORD).exists() else None


def note_use(outputs: Path, title: str, folder: Path) -> None:
    """`outputs` is the folder of the study or of a trial."""
    with replacing(outputs / "current" / quote(title, safe=" ")) as partial:
        partial.write_text(f"{folder.parent.name}/{folder.name}", encoding="utf-8")


def in_use(run: Path, outputs: Path, merged: bool = True) -> set[Path]:
    notes = [note for note in outputs.glob("current/[!.]*") if merged or not note.name.startswith(MERGED)]
    return {run / note.read_text(encoding="utf-8") for note in notes}


def forget_unused_since(run: Path, start: Path) -> None:
    """After a whole study, which has used all that it needs since it wrote the file `start`."""
    for note in run.glob("current/[!.]*"):
        if note.stat().st_mtime_ns < start.stat().st_mtime_ns:
            note.unlink()


def environments(run: Path, outputs: Path) -> list[dict[str, Any]]:
    """Each environment in which some of the jobs in use ran, with their number and their models."""
    titles: dict[str, list[str]] = {}
    for record in filter(None, map(job_record, sorted(in_use(run, outputs, merged=False)))):
        titles.setdefault(json.dumps(record.environment), []).append(record.title)
    return [
        {
            "jobs": len(own),
            "models": ", ".join(sorted({title.split()[0] for title in own})),
            "environment": json.loads(key),
        }
        for key, own in titles.items()
    ]


def _jobs(run: Path) -> list[Path]:
    return sorted(run.glob("jobs/[!.]*/"))


def _caches(run: Path, stage: str) -> list[Path]:
    return sorted(run.glob(f"cache/{stage}-*"))


def remove(paths: Iterable[Path]) -> None:
    """A folder is moved away first, so that a kill cannot leave half a job that counts as done."""
    for path in paths:
        with tempfile.TemporaryDirectory(prefix=SCRATCH, dir=path.parent) as scratch:
            path.rename(Path(scratch) / path.name)


def to_force(run: Path, name: str) -> list[Path]:
    """The jobs and caches of a stage, a model or a title such as "attention cv/0/*", and all that rests on them."""
    records = {job: record for job in _jobs(run) if (record := job_record(job))}
    forced = [
        job
        for job, record in records.items()
        if name in record.stages or any(fnmatch(title, name) for title in (record.title, record.title.split()[0]))
    ]
    for job in forced:  # the list grows as it is read
        forced += [later for later, record in records.items() if job.name in record.needs and later not in forced]
    if not forced and name not in STAGES:
        models = sorted({record.title.split()[0] for record in records.values()})
        raise InputError(f"{run} has no job {name!r}. Name a stage or a model: {', '.join([*STAGES, *models])}.")
    return forced + [cache for stage in STAGES if name in versions_of(stage) for cache in _caches(run, stage)]


def study_and_trials(run: Path) -> list[Path]:
    return [run, *run.glob("trials/*/")]


def _all_in_use(run: Path) -> set[Path]:
    return {path for outputs in study_and_trials(run) for path in in_use(run, outputs)}


def outdated_jobs(run: Path) -> list[Path]:
    used = _all_in_use(run)
    return [job for job in _jobs(run) if job not in used]


def outdated_features(run: Path, digests: Collection[str]) -> list[Path]:
    """Caches that are not in use, and within the others the entries of scans whose digests are not among these."""
    used, outdated = _all_in_use(run), []
    for cache in [cache for stage in ("features", "tokens", "decoys") for cache in _caches(run, stage)]:
        if cache in used:
            outdated += [entry for entry in cache.glob("*-*") if entry.name.partition("-")[0] not in digests]
        else:
            outdated.append(cache)
    return outdated


def merge_jobs(source: Path, target: Path) -> int:
    """Copy the finished jobs that `target` lacks. Their keys hold no paths, so they count wherever they ran."""
    missing = [job for job in _jobs(source) if not (target / "jobs" / job.name).exists()]
    for job in missing:
        with replacing(target / "jobs" / job.name) as partial:
            shutil.copytree(job, partial)
        note_use(target, MERGED + job.name, job)
    return len(missing)
