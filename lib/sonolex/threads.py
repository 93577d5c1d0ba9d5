"""Work on many scans at once."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cv2

from sonolex.progress import progress


def core_count() -> int:
    """OpenCV's count, which heeds a container's quota and a worker's own limit."""
    return max(cv2.getNumThreads(), 1)


def map_in_threads(function: Callable[[Any], Any], items: Iterable[Any], title: str) -> list[Any]:
    """Map work that releases the GIL, such as decoding and OpenCV's, over all cores."""
    items = list(items)
    with ThreadPoolExecutor(core_count()) as pool:
        return list(progress(pool.map(function, items), title, total=len(items)))
