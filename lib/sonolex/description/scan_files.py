"""Outputs with files for each scan, in a folder that mirrors the scans' own."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

from sonolex.description.result import Description
from sonolex.errors import InputError
from sonolex.files import replacing


class ScanFiles(ABC):
    """A file is replaced only if Sonolex wrote it, and for the same scan."""

    def __init__(self, folder: Path, named: Sequence[Path]) -> None:
        """`named` are the files and folders that are being described."""
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file. Name a folder.")
        for source in named:
            if source.is_dir() and folder.resolve().is_relative_to(source.resolve()):
                raise InputError(f"{folder} lies inside {source}, which is never written to. Name another folder.")
        self.folder, self.written = folder, 0
        self.top = os.path.commonpath([_absolute(path if path.is_dir() else path.parent) for path in named])

    @abstractmethod
    def add(self, description: Description) -> None:
        """Write the files of a scan that was assessed."""

    @abstractmethod
    def is_of(self, file: Path, description: Description) -> bool:
        """Whether Sonolex wrote this file for that scan."""

    def write(self, description: Description, writers: dict[str, Callable[[Path], object] | None]) -> None:
        """By the endings of the files' names. An earlier file goes if its ending now has no writer."""
        scan = self.folder / _absolute(Path(description.image)).relative_to(self.top)
        files = {scan.with_name(scan.name + ending): writer for ending, writer in writers.items()}
        for file in files:
            if file.exists() and not self.is_of(file, description):
                raise InputError(f"{file} exists, and Sonolex did not write it for this scan. Name another folder.")
        for file, writer in files.items():
            if writer:
                with replacing(file) as partial:
                    writer(partial)
                self.written += 1
            else:
                file.unlink(missing_ok=True)


def _absolute(path: Path) -> Path:
    """Without following links, whose names are the ones that the user knows."""
    return Path(os.path.normpath(path.absolute()))
