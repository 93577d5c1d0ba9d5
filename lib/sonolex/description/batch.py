"""Describe many files, pass each result on as it comes, and account for all that was not described."""

import json
import os
import sys
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import TextIO

from tqdm import tqdm

from sonolex.description.loading import load_assessor
from sonolex.description.masks import Masks
from sonolex.description.outputs import Output, Table, WebPage
from sonolex.description.result import Description, csv_columns, describe
from sonolex.description.scan_files import ScanFiles
from sonolex.description.together import describe_together
from sonolex.errors import InputError
from sonolex.lexicon import DISCLAIMER
from sonolex.progress import progress
from sonolex.scans.folders import Entry, survey


def _say(text: str, stream: TextIO) -> bool:
    """Returns whether anyone was still reading."""
    try:
        tqdm.write(text.encode(stream.encoding, "backslashreplace").decode(stream.encoding), stream)
        stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return False
    return True


def _gather(paths: Sequence[Path]) -> tuple[list[Path], dict[str, list[Path]]]:
    """What to read, and by its reason what to pass over. A file that is named is always read."""
    entries = [entry for path in paths for entry in (path.is_dir() and list(survey(path))) or [Entry(path)]]
    passed_over: dict[str, list[Path]] = {}
    for entry in entries:
        if entry.passed_over:
            passed_over.setdefault(entry.passed_over, []).append(entry.path)
    return [entry.path for entry in entries if not entry.passed_over] or list(paths), passed_over


def _account(described: int, failed: int, left: dict[str, list[Path]]) -> None:
    for reason, paths in left.items():
        _say("\n  ".join([f"Passed over, {reason} ({len(paths)}):", *map(str, paths)]), sys.stderr)
    if failed or left:
        passed_over = sum(map(len, left.values()))
        _say(f"{described} described, {failed} failed, {passed_over} passed over.", sys.stderr)


def _scan_files(paths: Sequence[Path], masks: Path | None, dicom: Path | None) -> list[ScanFiles]:
    writers: list[ScanFiles] = [Masks(masks, paths)] if masks else []
    if dicom:
        from sonolex.description.dicom import DicomFiles  # only this option waits for highdicom's import

        writers.append(DicomFiles(dicom, paths))
    return writers


def _write_scan_files(writers: list[ScanFiles], description: Description) -> bool:
    """Returns whether all were written. A scan that was not assessed gets none, for they would say "no nodule"."""
    written = True
    for writer, view in product(writers, description.views if writers else []):
        try:
            if view.assessed:
                writer.add(view)
        except InputError as error:
            _say(str(error), sys.stderr)
            written = False
    return written


def describe_files(
    paths: Sequence[Path],
    model: Path | None = None,
    box: Sequence[float] | None = None,
    *,
    as_json: bool = False,
    csv_file: Path | None = None,
    html_file: Path | None = None,
    masks: Path | None = None,
    dicom: Path | None = None,
    encoder: Path | None = None,
    anyway: bool = False,
    together: bool = False,
) -> int:
    """Returns the number of files and folders that could not be described. Each is named on standard error."""
    if csv_file and html_file and csv_file.resolve() == html_file.resolve():
        raise InputError("--csv and --html name the same file.")
    if box and together:
        raise InputError("--box names one nodule in one view, so it does not go with --together.")
    files, left = _gather(paths)
    writers = _scan_files(paths, masks, dicom)
    columns = csv_columns(load_assessor(model, encoder).settings.lexicon, together)
    outputs: list[Output] = [Table(csv_file, columns)] if csv_file else []
    outputs += [WebPage(html_file, len(files))] if html_file else []
    printing, described, failed, finished = as_json or not (outputs or writers), 0, 0, False
    cases = [files] if together else [[file] for file in files]

    def describe_case(views: list[Path]) -> Description:
        if folder := next(filter(Path.is_dir, views), None):
            raise InputError(f"{folder}: the folder has no scans that can be read")
        if together:
            return describe_together(views, model, encoder, anyway)
        return describe(views[0], model, box=box, encoder=encoder, anyway=anyway)

    try:
        for views in progress(cases, "Describing", unit="scan", disable=printing and sys.stdout.isatty()):
            try:
                description = describe_case(views)
            except InputError as error:
                _say(str(error), sys.stderr)
                failed += 1
                for output in outputs:
                    output.add_failure(views[0], str(error))
                continue
            for output in outputs:
                output.add(description)
            if not _write_scan_files(writers, description):
                failed += 1
            elif description.assessed:
                described += 1
            else:
                left.setdefault(str(description.assessment.doubt), []).extend(views)
            if printing:
                printing = _say(json.dumps(description.to_dict()) if as_json else f"{description}\n", sys.stdout)
            if not (printing or outputs or writers):
                return failed
        finished = True
    finally:
        for notice in filter(None, [output.save(finished) for output in outputs]):
            _say(notice, sys.stderr)
        for writer in writers:
            _say(f"Wrote {writer.written} file(s) to {writer.folder}", sys.stderr)
    _account(described, failed, left)
    _say(DISCLAIMER, sys.stderr if as_json else sys.stdout)
    return failed
