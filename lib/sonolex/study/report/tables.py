"""A table as HTML, CSV and LaTeX. In each, text stays text."""

import re
from typing import Any

import pandas as pd

from sonolex.description.spreadsheet import as_text


def _is_estimate(cell: Any) -> bool:
    return hasattr(cell, "_fields")


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    return table.reset_index(drop=not any(table.index.names)).rename_axis(columns=None)


def _shown(table: pd.DataFrame) -> pd.DataFrame:
    def show(cell: Any) -> str:
        if not _is_estimate(cell) and pd.isna(cell):
            return ""
        if not isinstance(cell, float):
            return str(cell)
        return "<0.001" if 0 < cell < 0.0005 else f"{cell:.3f}"

    return _flat(table).astype(object).map(show)


def to_csv(table: pd.DataFrame) -> str:
    """An estimate becomes three columns of numbers."""
    columns: dict[str, Any] = {}
    for name, column in _flat(table).items():
        if any(map(_is_estimate, column)):
            parts = [cell if _is_estimate(cell) else (cell, None, None) for cell in column]
            columns |= dict(zip([name, f"{name} low", f"{name} high"], zip(*parts, strict=True), strict=True))
        else:
            columns[name] = tuple(column)
    safe = pd.DataFrame(columns).map(as_text).rename(columns=as_text)
    return safe.to_csv(index=False, float_format="%.6g", lineterminator="\n")


def _without_repeats(table: pd.DataFrame) -> pd.DataFrame:
    """A label that repeats the row above is shown once."""
    shown = _shown(table)
    keys = shown.columns[: table.index.nlevels - 1]
    shown[keys] = shown[keys].mask((shown[keys] == shown[keys].shift()).cummin(axis=1), "")
    return shown


def to_text(table: pd.DataFrame) -> str:
    return _without_repeats(table).to_string(index=False)


def to_html(table: pd.DataFrame) -> str:
    html = _without_repeats(table).to_html(index=False, border=0, justify="left")
    return re.sub(r"\(-?[\d.]+ to -?[\d.]+\)", r"<small>\g<0></small>", html)


def to_latex(table: pd.DataFrame) -> str:
    style = _shown(table).style.format(escape="latex").format_index(escape="latex", axis=1).hide()
    return style.to_latex(hrules=True)
