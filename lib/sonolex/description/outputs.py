"""The files that `sonolex describe` writes. They replace only their own kind, and only with results."""

import csv
import shutil
import tempfile
from abc import ABC, abstractmethod
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from sonolex.description.html import render
from sonolex.description.result import COARSE, FINE, Description
from sonolex.description.spreadsheet import as_text
from sonolex.description.text import percent
from sonolex.errors import InputError
from sonolex.files import replacing
from sonolex.scans.reading import SUFFIXES

AS_IT_IS: dict[str, Any] = {"errors": "backslashreplace", "newline": ""}  # a file's name may be no valid text
MOST_FINE = 300  # scans on a page; with more, the pictures are smaller, so that it still opens


class Output(ABC):
    """Gathers results in a file without a name, so that neither memory grows nor anything is left behind."""

    encoding = "utf-8"
    signature: str  # near the start of every file of this kind

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() in (*SUFFIXES, ".xlsx", ".xls"):
            raise InputError(f"{path}: the results are no {path.suffix} file. Give it a name in .csv or .html.")
        if path.exists() and not self._is_ours(path):
            raise InputError(f"{path} exists, and is not an earlier output of this option. Name another file.")
        self.path, self.results = path.resolve(), 0
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.text = tempfile.TemporaryFile(  # noqa: SIM115
            "w+", encoding="utf-8", **AS_IT_IS, dir=self.path.parent
        )

    def _is_ours(self, path: Path) -> bool:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(1000)
        return not start or self.signature.encode() in start

    @abstractmethod
    def add(self, description: Description) -> None: ...

    @abstractmethod
    def add_failure(self, file: Path, message: str) -> None: ...

    def _around(self, finished: bool) -> list[str]:
        """The text before the results, and after them."""
        return ["", ""]

    def save(self, finished: bool) -> str | None:
        """Put the file in place. Returns what the user should know."""
        path, earlier = self.path, self.path.exists() and self.path.stat().st_size > 0
        with self.text:
            if not self.results and (earlier or not finished):
                return f"{path} stays as it was, for nothing was described." if earlier else None
            if earlier and not finished:
                beside = (path.with_stem(f"{path.stem}-interrupted-{number}") for number in count(1))
                path = next(other for other in beside if not other.exists())
            self.text.seek(0)
            before, after = self._around(finished)
            with replacing(path) as partial, partial.open("w", encoding=self.encoding, **AS_IT_IS) as file:
                file.write(before)
                shutil.copyfileobj(self.text, file)
                file.write(after)
        return f"{'' if finished else 'Interrupted. '}Wrote {self.results} scan(s) to {path}"


class Table(Output):
    encoding = "utf-8-sig"  # the byte-order mark makes Excel read the file as UTF-8

    def __init__(self, path: Path, columns: list[str]) -> None:
        self.signature = "\ufeff" + ",".join(columns) + "\r\n"
        super().__init__(path)
        self.writer = csv.DictWriter(self.text, columns, extrasaction="ignore")
        self.writer.writeheader()

    def _write(self, rows: list[dict[str, Any]]) -> None:
        self.writer.writerows({name: as_text(cell) for name, cell in row.items()} for row in rows)

    def add(self, description: Description) -> None:
        self._write(description.csv_rows())
        self.results += 1

    def add_failure(self, file: Path, message: str) -> None:
        self._write([{"image": str(file), "text": message}])


class Listed(NamedTuple):
    """A scan in a page's overview."""

    number: int
    image: str
    p_malignant: float | None
    category: str | None
    nodules: int | str


class WebPage(Output):
    signature = "<title>Described scans · Sonolex</title>"

    def __init__(self, path: Path, scans: int) -> None:
        super().__init__(path)
        self.detail = FINE if scans <= MOST_FINE else COARSE
        self.listed: list[Listed] = []
        self.failures: list[str] = []

    def add(self, description: Description) -> None:
        number, nodules = self.results + 1, len(description.nodules) if description.assessed else "not assessed"
        self.text.write(description.html(number=number, detail=self.detail))
        self.listed.append(
            Listed(number, description.image, description.p_malignant, description.assessment.category, nodules)
        )
        self.results += 1

    def add_failure(self, file: Path, message: str) -> None:
        self.failures.append(message)

    def _around(self, finished: bool) -> list[str]:
        scans = sorted(self.listed, key=lambda scan: -(scan.p_malignant or 0))
        overview = {"scans": scans, "failures": self.failures, "finished": finished, "percent": percent}
        return render("descriptions.html", title="Described scans", **overview).split("<!-- scans -->")
