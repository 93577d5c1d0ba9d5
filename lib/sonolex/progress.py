"""Progress bars for terminals and notebooks, and never for a log."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def is_watched() -> bool:
    return sys.stderr.isatty() or "ipykernel" in type(sys.stderr).__module__


def progress(items: Iterable[Any] | None, title: str, **options: Any) -> Any:
    """It appears only if the work takes a while, and has a title."""
    return tqdm(items, title, delay=2, **options | ({} if title and is_watched() else {"disable": True}))
