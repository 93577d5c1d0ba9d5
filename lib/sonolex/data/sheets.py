"""Read a user's CSV or Excel sheet as people save them."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from sonolex.errors import InputError
from sonolex.spellings import squeeze


def _grids(path: Path) -> list[list[list[str]]]:
    """The ways to read the file as rows of cells: one for each worksheet or separator."""
    try:
        if path.suffix.lower() == ".xlsx":
            book = pd.read_excel(path, sheet_name=None, header=None, dtype=str, na_filter=False)
            return [sheet.to_numpy().tolist() for sheet in book.values()]
        text = path.read_bytes().decode("utf-8-sig")
        return [list(csv.reader(io.StringIO(text, newline=""), delimiter=mark)) for mark in ",;\t"]
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8" or as .xlsx.') from None
    except Exception as error:  # openpyxl raises many types for a damaged file
        raise InputError(f"{path} cannot be read ({error})") from None


def read_sheet(path: Path, names: Mapping[str, str]) -> tuple[dict[int, dict[str, str]], list[str]]:
    """The filled cells of each row, by row number as a spreadsheet shows it, and the headings that are not known.

    `names` maps squeezed headings to columns. The header is the first row that has an `image` column.
    """
    headers = [
        (sum(squeeze(cell) in names for cell in row), -number, grid)
        for grid in _grids(path)
        for number, row in enumerate(grid)
        if "image" in [names.get(squeeze(cell)) for cell in row]
    ]
    if not headers:
        raise InputError(f"{path} has no header row with an `image` column")
    _, above, grid = max(headers, key=lambda header: header[:2])
    headings = grid[-above]
    columns = [names.get(squeeze(cell)) for cell in headings]
    if twice := {name for name in columns if name and columns.count(name) > 1}:
        raise InputError(f"{path}, row {1 - above}: more than one column for {', '.join(sorted(twice))}")
    rows = {}
    for number, row in enumerate(grid[1 - above :], start=2 - above):
        if any(cell.strip() for cell in row[len(columns) :]):
            raise InputError(f"{path}, row {number}: more cells than headings. Quote cells that hold the separator.")
        cells = {name: cell.strip() for name, cell in zip(columns, row, strict=False) if name and cell.strip()}
        if cells and row != headings:
            rows[number] = cells
    return rows, [cell.strip() for cell, name in zip(headings, columns, strict=True) if not name and cell.strip()]
