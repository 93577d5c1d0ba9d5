"""Run `evaluate` and `adapt` as notebooks, and file what they show."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from sonolex.description.spreadsheet import as_text
from sonolex.errors import InputError
from sonolex.files import check_ours, read_json, replacing, write_json
from sonolex.study.evaluation.metrics import OUTPUTS
from sonolex.study.own.evaluation import Evaluation
from sonolex.study.own.prose import cautions, methods_paragraph
from sonolex.study.report.blocks import plain_text
from sonolex.study.report.runner import execute_alone
from sonolex.study.report.site import write_single_page

EVALUATED, ADAPTED = "evaluation.json", "adaptation.json"  # each lists the files that its command wrote
SUMMARY = "summary.json"


def save_evaluation(evaluation: Evaluation, folder: str | Path) -> None:
    """The summary, each scan's prediction and the methods paragraph."""
    write_json(Path(folder, SUMMARY), evaluation.summary() | {"cautions": cautions(evaluation)})
    rows = evaluation.rows.join(evaluation.predicted.cohort[["image", "patient"]], on="scan")
    columns = ["source", "image", "patient", "malignant_true", "p_malignant", "scan category", "nodules", "found"]
    columns += [name for name in OUTPUTS if name not in columns and rows[name].notna().any()]
    table = rows[[*columns, "refused", "marked", "seen"]].rename(columns={"seen": "trained on"})
    table.map(as_text).to_csv(Path(folder, "predictions.csv"), index=False, encoding="utf-8-sig")
    Path(folder, "methods.txt").write_text(methods_paragraph(evaluation) + "\n", encoding="utf-8")


def _check_apart(out: Path, data: Path, model: Path | None) -> None:
    if not data.is_dir():
        raise InputError(f"The data folder {data} does not exist.")
    for source in filter(None, (data, model)):
        if out.resolve().is_relative_to(source.resolve()) or source.resolve().is_relative_to(out.resolve()):
            raise InputError(f"{out} overlaps with {source}, which is never written to. Name another folder.")


def _put_in_place(made: Path, out: Path, marker: str) -> None:
    """In place of the same command's earlier output. Files that the user added to it stay."""
    earlier = read_json(out / marker)["files"] if (out / marker).exists() else []
    files = sorted(file.relative_to(made).as_posix() for file in made.rglob("*") if file.is_file())
    if taken := [name for name in files if name not in earlier and (out / name).exists()]:
        raise InputError(f"{out / taken[0]} exists, and Sonolex did not write it. Move it, or name another folder.")
    write_json(out / marker, {"files": sorted({*earlier, *files})})  # first, so that a kill leaves none unlisted
    for file in [file for file in out.rglob("*") if file.relative_to(out).as_posix() in set(earlier) - set(files)]:
        file.unlink()
    for name in files:
        with replacing(out / name) as partial:
            shutil.copyfile(made / name, partial)
    write_json(out / marker, {"files": files})


def _parameters(data: Path, model: Path | None, out: Path) -> dict[str, str]:
    return {"data": str(data.resolve()), "model": str(model.resolve()) if model else "", "out": str(out)}


def evaluate(data: Path, out: Path, model: Path | None, *, by: Sequence[str], sensitivity: float) -> list[str]:
    """Write an evaluation to `out`, and return its cautions."""
    _check_apart(out, data, model)
    check_ours(out, EVALUATED)
    with tempfile.TemporaryDirectory() as scratch:
        executed = Path(scratch, "evaluate.ipynb")
        execute_alone(executed, _parameters(data, model, Path(scratch)) | {"by": list(by), "sensitivity": sensitivity})
        write_single_page(executed, Path(scratch))
        _put_in_place(Path(scratch), out, EVALUATED)
    return read_json(out / SUMMARY)["cautions"]


def adapt(data: Path, out: Path, model: Path | None) -> str:
    """Write an adapted bundle and its page to `out`, and return what the page says."""
    _check_apart(out, data, model)
    check_ours(out, ADAPTED)
    with tempfile.TemporaryDirectory() as scratch:
        executed, bundle = Path(scratch, "adapt.ipynb"), Path(scratch, "bundle")  # the notebook holds paths
        execute_alone(executed, _parameters(data, model, bundle))
        write_single_page(executed, bundle)
        _put_in_place(bundle, out, ADAPTED)
        return plain_text(executed)
