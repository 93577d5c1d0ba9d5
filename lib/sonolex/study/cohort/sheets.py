"""Read a user's CSV or Excel sheet as people save them, and say what in it was not read."""

import csv
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl
from bs4 import UnicodeDammit
from openpyxl.cell.cell import ERROR_CODES

from sonolex.errors import InputError
from sonolex.scans.reading import SUFFIXES
from sonolex.spellings import is_missing, squeeze
from sonolex.study.cohort.further import CALL, SCORE, column_name

UNCOMPUTED = "a formula that was never computed"


class Place(NamedTuple):
    worksheet: str  # empty where only one is read
    row: int  # as a spreadsheet numbers it

    def __str__(self) -> str:
        return f"row {self.row}" + (f" of sheet {self.worksheet!r}" if self.worksheet else "")


class Sheet(NamedTuple):
    rows: dict[Place, dict[str, str]]  # the filled cells, by column
    columns: set[str]
    unknown: list[str]  # headings that are not ours
    notes: list[str]  # on all else that was not read
    further: dict[Place, dict[str, str]]  # the filled cells under the unknown headings


class _Grid(NamedTuple):
    """One worksheet, or a text file as one separator splits it."""

    cells: list[list[str]]
    name: str = ""
    hidden: bool = False
    separator: str = ""


@dataclass
class _Table:
    grid: _Grid
    header: int  # counted from 0
    columns: list[str | None]  # our name for each heading

    @property
    def known(self) -> set[str]:
        return set(filter(None, self.columns))

    @property
    def headings(self) -> list[str]:
        return self.grid.cells[self.header]


def find_sheet(folder: Path, stem: str) -> Path | None:
    """Excel saves "Unicode text" as .txt, but such a file beside a .csv or .xlsx is taken for something else."""
    for suffixes in ((".csv", ".xlsx"), (".txt", ".tsv")):
        found = [path for path in folder.iterdir() if path.stem.lower() == stem and path.suffix.lower() in suffixes]
        if len(found) > 1:
            raise InputError(f"{folder} has more than one {stem}. Keep one.")
        if found:
            return found[0]
    return None


def some_of(items: Sequence[object], most: int = 6) -> str:
    return ", ".join(map(str, items[:most])) + (f" and {len(items) - most} more" if len(items) > most else "")


def _worksheet(values: Any, formulas: Any) -> _Grid:
    def shown(cell: Any) -> str:
        if cell.value is not None:
            return str(cell.value).strip()
        return UNCOMPUTED if cell.data_type == "n" and formulas[cell.coordinate].data_type == "f" else ""

    cells = [[shown(cell) for cell in row] for row in values.iter_rows()]
    for merged in values.merged_cells.ranges:
        for row, column in merged.cells:
            cells[row - 1][column - 1] = cells[merged.min_row - 1][merged.min_col - 1]
    return _Grid(cells, values.title, hidden=values.sheet_state != "visible")


def _grids(path: Path) -> list[_Grid]:
    try:
        if path.suffix.lower() == ".xlsx":
            with warnings.catch_warnings(action="ignore"):  # about Excel's features that openpyxl lacks
                books = [openpyxl.load_workbook(path, data_only=computed).worksheets for computed in (True, False)]
            return [_worksheet(*pair) for pair in zip(*books, strict=True)]
        text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup
        readers = {s: csv.reader(io.StringIO(text, newline=""), delimiter=s, skipinitialspace=True) for s in ",;\t"}
        return [_Grid([[cell.strip() for cell in row] for row in rows], separator=s) for s, rows in readers.items()]
    except Exception as error:  # openpyxl raises many types for a damaged file
        raise InputError(f"{path} cannot be read ({error})") from None


def _table(grid: _Grid, names: Mapping[str, str]) -> _Table | None:
    """Under the row with an `image` heading; of several, under the first with most of our headings."""
    tables = (_Table(grid, number, [names.get(squeeze(cell)) for cell in row]) for number, row in enumerate(grid.cells))
    return max((table for table in tables if "image" in table.columns), key=lambda t: len(t.known), default=None)


def _swallows_rows(cell: str, table: _Table) -> bool:
    """Whether a later line of a quoted cell looks like a row of the table, and not like prose."""
    separator = table.grid.separator
    return bool(separator) and any(
        (len(fields) == len(table.columns) and f"{separator} " not in line)
        or (len(fields) > 1 and any(Path(field.strip(' "')).suffix.lower() in SUFFIXES for field in fields))
        for line in cell.splitlines()[1:]
        for fields in [line.split(separator)]
    )


def _faults(row: list[str], table: _Table) -> Iterator[str]:
    if any(_swallows_rows(cell, table) for cell in row):
        yield 'a quotation mark (") opens a cell and is not closed, so the cell takes in the rows below'
    elif any(row[len(table.columns) :]):
        yield "more cells than headings. Quote cells that hold the separator"
    for name, cell in zip(table.columns, row, strict=False):
        if name and cell in (UNCOMPUTED, *ERROR_CODES) and not is_missing(cell):
            yield f"column {name} holds {cell}. Open the file in a spreadsheet, mend it and save it"


def _rows(table: _Table, worksheet: str, path: Path) -> tuple[dict[Place, dict[str, str]], list[Place]]:
    """The rows that were read, and the places of those that hold something else."""
    names = [name or column_name(heading) for name, heading in zip(table.columns, table.headings, strict=True)]
    if twice := {
        name for name in names if names.count(name) > 1 and (name in table.known or name.startswith((CALL, SCORE)))
    }:
        place = Place(worksheet, table.header + 1)
        raise InputError(f"{path}, {place}: more than one column for {', '.join(sorted(twice))}")
    rows, others, problems = {}, [], []
    for number, row in enumerate(table.grid.cells):
        place = Place(worksheet, number + 1)
        if number < table.header:
            others += [place] * (len(set(row) - {""}) > 1)  # more than a title
        elif any(row) and row != table.headings:
            problems += [f"{path}, {place}: {fault}." for fault in _faults(row, table)]
            if cells := {name: cell for name, cell in zip(table.columns, row, strict=False) if name and cell}:
                rows[place] = cells
            else:
                others.append(place)
    if problems:
        raise InputError("\n".join(problems))
    return rows, others


def _unknown_headings(table: _Table) -> Iterator[str]:
    for number, (heading, name) in enumerate(zip(table.headings, table.columns, strict=True)):
        if not name and (heading or any(any(row[number : number + 1]) for row in table.grid.cells[table.header :])):
            yield heading or f"number {number + 1}, without a heading"


def read_sheet(path: Path, names: Mapping[str, str]) -> Sheet:
    """`names` maps squeezed headings to columns. Visible worksheets with the same columns are read as one."""
    grids = _grids(path)
    tables = [table for grid in grids if not grid.hidden and (table := _table(grid, names))]
    if not tables:
        raise InputError(f"{path} has no header row with an `image` column")
    best = max(tables, key=lambda table: len(table.known))
    tables = [best] if best.grid.separator else [table for table in tables if table.known == best.known]
    unknown = list(dict.fromkeys(heading for table in tables for heading in _unknown_headings(table)))
    sheet = Sheet({}, best.known, unknown, [], {})
    for table in tables:
        rows, others = _rows(table, table.grid.name if len(tables) > 1 else "", path)
        sheet.rows.update(rows)
        for place in rows:
            cells = zip(table.headings, table.columns, table.grid.cells[place.row - 1], strict=False)
            sheet.further[place] = {heading: cell for heading, name, cell in cells if heading and not name and cell}
        if others:
            sheet.notes.append(f"not read, as they are above the header or fill no known column: {some_of(others)}")
    read = {table.grid.name for table in tables}
    sheet.notes.extend(
        f"sheet {grid.name!r} is not read, as it is hidden or has other columns than sheet {best.grid.name!r}"
        for grid in grids
        if grid.name not in read and any(map(any, grid.cells))
    )
    return sheet
