"""Keep a spreadsheet from running a user's text as a formula."""

from typing import Any


def as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
