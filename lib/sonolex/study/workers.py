"""The processes that run jobs on this machine: one for each core, or a few for each GPU."""

import warnings
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import cycle, islice
from queue import SimpleQueue
from typing import Any, Self

import joblib
import torch
from joblib.externals.loky import ProcessPoolExecutor

from sonolex.study.hardware import device, fast_dtype, gpu_memory
from sonolex.study.processes import KEEP_FREED_MEMORY

MOST_PER_GPU = 3
BYTES_PER_JOB = {torch.bfloat16: 6 * 2**30, torch.float32: 10 * 2**30}  # the largest of `paper`'s, with its scans


def places(workers: int | None) -> Counter[str | None]:
    """How many jobs run at once on each NVIDIA GPU, or under None without one."""
    if not (memory := gpu_memory()):
        return Counter({None: workers or (joblib.cpu_count() if device().type == "cpu" else 1)})
    if workers:
        return Counter(islice(cycle(memory), workers))
    fitting = {gpu: size // BYTES_PER_JOB[fast_dtype()] for gpu, size in memory.items()}
    return Counter({gpu: min(max(count, 1), MOST_PER_GPU) for gpu, count in fitting.items()})


def _pool(gpu: str | None, size: int, threads: int) -> ProcessPoolExecutor:
    """Its workers see only their own GPU, also after one is restarted."""
    limits = {name: str(threads) for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")}
    environment = KEEP_FREED_MEMORY | limits | ({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {})
    return ProcessPoolExecutor(size, initializer=torch.set_num_threads, initargs=(threads,), env=environment)


class Workers:
    """Work starts in the order of its submission, wherever a place is free."""

    def __init__(self, workers: int | None) -> None:
        # loky replaces a worker that has grown by 300 MB, as after a small job and a large one. No work is lost.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs were given", UserWarning)
        counts = places(workers)
        # One thread a worker on the CPU, so that results do not depend on how many run at once.
        threads = 1 if device().type == "cpu" else max(joblib.cpu_count() // counts.total(), 1)
        self.pools = {gpu: _pool(gpu, size, threads) for gpu, size in counts.items()}
        self.dispatcher, self.free = ThreadPoolExecutor(counts.total()), SimpleQueue[str | None]()
        for gpu in counts.elements():
            self.free.put(gpu)

    def _run(self, work: Callable[[], Any]) -> Any:
        gpu = self.free.get()
        try:
            return self.pools[gpu].submit(work).result()
        finally:
            self.free.put(gpu)

    def submit(self, work: Callable[[], Any]) -> Future[Any]:
        return self.dispatcher.submit(self._run, work)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.dispatcher.shutdown(wait=False, cancel_futures=True)
        for pool in self.pools.values():
            pool.shutdown(kill_workers=True)
