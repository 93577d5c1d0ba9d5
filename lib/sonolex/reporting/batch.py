"""Describe many files, and write each result as it comes, so that memory does not grow with their number."""

import csv
import json
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from html import escape
from pathlib import Path
from typing import TextIO

from tqdm import tqdm

from sonolex.assessment.bundle import load_bundle
from sonolex.data.scans import SUFFIXES, is_dicom, list_scans
from sonolex.errors import InputError
from sonolex.lexicon import DISCLAIMER
from sonolex.reporting.description import CSV_COLUMNS, describe
from sonolex.reporting.html import render
from sonolex.reporting.spreadsheet import as_text
from sonolex.storage import replacing


def describe_files(
    paths: Sequence[Path],
    model: Path | None = None,
    box: Sequence[float] | None = None,
    as_json: bool = False,
    csv_file: Path | None = None,
    html_file: Path | None = None,
) -> int:
    """Returns the number of files and folders that could not be described. Each is named on standard error."""
    for target in filter(None, (csv_file, html_file)):
        if target.is_dir() or target.suffix.lower() in SUFFIXES or (target.exists() and is_dicom(target)):
            raise InputError(f"{target} is a folder or a picture. Name a file for the results.")
    if csv_file and csv_file == html_file:
        raise InputError("--csv and --html name the same file.")
    files = [file for path in paths for file in (path.is_dir() and list_scans(path)) or [path]]
    load_bundle(model)
    quiet, failures = not as_json and bool(csv_file or html_file), 0
    with ExitStack() as stack:

        def writing(path: Path, encoding: str) -> TextIO:
            partial = stack.enter_context(replacing(path))
            return stack.enter_context(partial.open("w", encoding=encoding, errors="backslashreplace", newline=""))

        # The byte-order mark makes Excel read the file as UTF-8.
        table = csv_file and csv.DictWriter(writing(csv_file, "utf-8-sig"), CSV_COLUMNS, extrasaction="ignore")
        page = html_file and writing(html_file, "utf-8")
        head, tail = render("descriptions.html", title="Described scans").split("<!-- scans -->")
        if table:
            table.writeheader()
        if page:
            page.write(head)
        for file in tqdm(files, unit="scan", delay=2, disable=None if quiet or not sys.stdout.isatty() else True):
            try:
                if file.is_dir():
                    raise InputError(f"{file}: the folder has no scans")
                description = describe(file, model, box)
            except InputError as error:
                tqdm.write(str(error), sys.stderr)
                failures += 1
                rows, section = (
                    [{"image": str(file), "text": str(error)}],
                    f"<p class='notice warning'>{escape(str(error))}</p>",
                )
            else:
                if not quiet:
                    print(json.dumps(description.to_dict()) if as_json else f"{description}\n", flush=True)
                rows, section = description.csv_rows() if table else [], description.html() if page else ""
            if table:
                table.writerows({name: as_text(cell) for name, cell in row.items()} for row in rows)
            if page:
                page.write(section)
        if page:
            page.write(tail)
    print(DISCLAIMER, file=sys.stderr if as_json else sys.stdout)
    return failures
