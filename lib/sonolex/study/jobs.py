"""Jobs: keyed pieces of work that are written atomically, skipped when done, and spread over the hardware."""

import re
import shutil
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import joblib
import torch
from joblib.externals.loky import get_reusable_executor

from sonolex.errors import InputError, StudyError
from sonolex.files import digest, replacing, write_json
from sonolex.progress import progress
from sonolex.study.ledger import JOB_RECORD, JobRecord
from sonolex.study.processes import KEEP_FREED_MEMORY
from sonolex.study.profile import Compute
from sonolex.study.provenance import environment
from sonolex.study.run import Run
from sonolex.study.stages import Versions, check_current, versions_of

JOBS_PER_GPU = 3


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


def _start_worker(threads: int, gpus: Any) -> None:
    torch.set_num_threads(threads)
    if gpus is not None:
        gpus.put(gpu := gpus.get())  # each new worker takes the next GPU in turn
        torch.cuda.set_device(gpu)


def _local(jobs: list[Job], compute: Compute) -> Iterator[str | None]:
    gpus = torch.cuda.device_count()
    workers = compute.workers or JOBS_PER_GPU * gpus or joblib.cpu_count()
    if workers == 1:
        yield from (job() for job in jobs)
        return
    queue = None
    if gpus:
        queue = joblib.externals.loky.backend.get_context().Queue()
        for gpu in range(gpus):
            queue.put(gpu)
    # One thread a worker on the CPU, so that results do not depend on how many run at once.
    threads = max(joblib.cpu_count() // workers, 1) if gpus else 1
    limits = {name: str(threads) for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")}
    pool = get_reusable_executor(
        workers, initializer=_start_worker, initargs=(threads, queue), env=KEEP_FREED_MEMORY | limits
    )
    try:
        yield from _gather({pool.submit(job): job for job in jobs}, as_completed)
    finally:
        pool.shutdown(kill_workers=True)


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
    # A stage's only job gets all the cores.
    compute = run.profile.compute.model_copy(update={"workers": 1} if len(jobs) == 1 else {})
    if not (pending := [job for job in jobs if not job.done]):
        return
    results = (_slurm if compute.executor == "slurm" else _local)(pending, compute)
    if failures := [cause for cause in progress(results, title, total=len(pending), unit="job") if cause]:
        raise StudyError("\n".join([f"{len(failures)} of {len(pending)} jobs failed:", *failures]))
