"""Sort all that lies in and below a folder into scans and other things, so that nothing goes unmentioned."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sonolex.errors import InputError
from sonolex.scans.reading import SUFFIXES, is_dicom, is_picture, media_type, reading


class Entry(NamedTuple):
    path: Path
    passed_over: str | None = None  # why, for what is plainly no scan; all else is to be read, or to fail aloud


def survey(folder: Path, seen: set[Path] | None = None) -> Iterator[Entry]:
    """Every entry, in order of name. Links are followed, but no folder is entered twice."""
    seen = set() if seen is None else seen
    if folder.resolve() in seen:
        yield Entry(folder, "a link to a folder that is already read")
        return
    seen.add(folder.resolve())
    try:
        paths = sorted(folder.iterdir())
    except OSError:
        yield Entry(folder)
        return
    for path in paths:
        if path.name.startswith(".") or path.name == "__MACOSX":
            yield Entry(path, "hidden")
        elif path.is_dir():
            yield from survey(path, seen)
        else:
            yield Entry(path, _why_no_scan(path))


def _why_no_scan(path: Path) -> str | None:
    if path.exists() and not path.is_file():
        return "not a picture"
    try:
        with reading(path):
            if is_dicom(path):
                from sonolex.scans.dicom import open_dicom, other_kind

                kind = other_kind(open_dicom(path))
                return f"DICOM {kind}" if kind else None
            pictorial = is_picture(path)
    except InputError:
        pictorial = not path.is_file() or path.stat().st_size > 0  # a broken link, or a file that will not open
    named_so = path.suffix.lower() in SUFFIXES or media_type(path) in ("image", "video")
    return None if pictorial or named_so else "not a picture"


def list_scans(folder: Path) -> list[Path]:
    return [entry.path for entry in survey(folder) if not entry.passed_over]
