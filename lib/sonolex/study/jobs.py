"""Jobs: keyed pieces of work that are written atomically, skipped when done, and spread over the hardware."""

import re
import shutil
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from sonolex.errors import InputError, StudyError
from sonolex.files import digest, replacing, write_json
from sonolex.progress import progress
from sonolex.study.ledger import JOB_RECORD, JobRecord
from sonolex.study.profile import Compute
from sonolex.study.provenance import environment
from sonolex.study.run import Run
from sonolex.study.stages import Versions, check_current, versions_of
from sonolex.study.workers import Workers


@dataclass
class Job:
    title: str
    folder: Path
    work: Callable[[Path], None]  # fills the folder that it is given
    versions: Versions
    needs: list[str]

    @classmethod
    def keyed(
        cls,
        run: Run,
        title: str,
        *,
        stage: str,
        key: Sequence[Any],
        work: Callable[[Path], None],
        needs: Sequence["Job"] = (),
    ) -> "Job":
        """`key` has its settings, data and pretrained weights, and `needs` the jobs whose outputs it reads."""
        upstream = [job.folder.name for job in needs]
        name = (
            f"{re.sub(r'[^a-zA-Z0-9_.-]', '-', title.replace(' ', '_'))}-{digest(versions_of(stage), upstream, *key)}"
        )
        versions = {name: version for job in needs for name, version in job.versions.items()} | versions_of(stage)
        return cls(title, run.folder / "jobs" / name, work, versions, upstream)

    @property
    def done(self) -> bool:
        return self.folder.exists()

    @property
    def log(self) -> Path:
        return self.folder.parents[1] / "logs" / f"{self.folder.name}.log"

    def __call__(self) -> str | None:
        """Do the work. Returns the cause if it fails."""
        try:
            with replacing(self.folder) as partial:
                partial.mkdir()
                check_current(self.versions)
                self.work(partial)
                check_current(self.versions)  # the work may have imported code
                write_json(
                    partial / JOB_RECORD, asdict(JobRecord(self.title, self.versions, self.needs, environment()))
                )
        except Exception as error:
            return self.failed(error)
        return None

    def failed(self, error: Exception) -> str:
        self.log.parent.mkdir(exist_ok=True)
        self.log.write_text("".join(traceback.format_exception(error)), encoding="utf-8")
        return f"{self.title}: {type(error).__name__}: {str(error)[:500]} (log: {self.log})"


def _local(jobs: list[Job], compute: Compute) -> Iterator[str | None]:
    if compute.workers == 1:
        yield from (job() for job in jobs)
        return
    with Workers(compute.workers) as workers:
        yield from _gather({workers.submit(job): job for job in jobs}, as_completed)


def _slurm(jobs: list[Job], compute: Compute) -> Iterator[str | None]:
    import submitit

    if not shutil.which("sbatch"):
        raise InputError("compute.executor is slurm, but this machine has no sbatch command.")
    executor = submitit.SlurmExecutor(jobs[0].log.parent / "slurm")
    executor.update_parameters(**{"time": 240, "job_name": "sonolex", **compute.slurm})
    submitted = executor.submit_array(jobs)
    yield from _gather(
        dict(zip(submitted, jobs, strict=True)), lambda waiting: submitit.helpers.as_completed(waiting, None, 2)
    )


def _gather(futures: dict[Any, Job], completed: Callable[[list[Any]], Iterator[Any]]) -> Iterator[str | None]:
    for future in completed(list(futures)):
        try:
            yield future.result()
        except Exception as error:  # the process died, or the scheduler ended it
            yield futures[future].failed(error)


def run_jobs(run: Run, jobs: list[Job], title: str = "Training") -> None:
    """Run the jobs that are not done. A failure is raised only once all the others have finished."""
    for job in jobs:
        run.uses(job.title, job.folder, job.versions)
    compute = run.profile.compute.model_copy(update={"workers": 1} if len(jobs) == 1 else {})  # it gets all the cores
    if not (pending := [job for job in jobs if not job.done]):
        return
    results = (_slurm if compute.executor == "slurm" else _local)(pending, compute)
    if failures := [cause for cause in progress(results, title, total=len(pending), unit="job") if cause]:
        raise StudyError("\n".join([f"{len(failures)} of {len(pending)} jobs failed:", *failures]))
