"""Wall time and peak memory, for all the benchmarks."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil


class Timing(NamedTuple):
    result: Any
    seconds: float
    gib: float  # the peak over this process and its children, counting shared pages once

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.gib:.2f} GiB"


def _memory() -> float:
    total = 0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / 2**30


def timed(work: Callable[[], Any]) -> Timing:
    peaks, finished = [_memory()], threading.Event()

    def watch() -> None:
        while not finished.wait(2):
            peaks.append(_memory())

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - start
    finished.set()
    return Timing(result, seconds, max(*peaks, _memory()))


def command(*arguments: object, quiet: bool = True) -> Timing:
    """Time the `sonolex` command as a whole process."""
    line = [str(Path(sys.executable).with_name("sonolex")), *map(str, arguments)]
    return timed(lambda: subprocess.run(line, check=True, capture_output=quiet))
