"""The `sonolex` command. Each subcommand imports what it needs, so that help comes at once."""

import os
import shutil
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from sonolex.errors import InputError, StudyError
from sonolex.lexicon import DISCLAIMER

app = typer.Typer(
    help=f"Explainable breast-ultrasound diagnosis. {DISCLAIMER}",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@app.command()
def reproduce(
    profile: Annotated[str, Option(help="demo, cpu, paper or a YAML file. By default, what suits the data.")] = "",
    data: Annotated[Path | None, Option(envvar="SONOLEX_DATA", help="The folder of sources.")] = None,
    out: Annotated[Path | None, Option(help="The run folder. By default runs/PROFILE.")] = None,
    download: Annotated[bool, Option("--download", help="Fetch the profile's sources into the data folder.")] = False,
    force: Annotated[list[str] | None, Option(help="Compute this stage, model or job again. May be repeated.")] = None,
    device: Annotated[str, Option(help="cpu, cuda or mps. By default an NVIDIA GPU, if one works.")] = "",
) -> None:
    """Run every notebook, and write the report."""
    from sonolex.study.cohort.download import download as fetch
    from sonolex.study.cohort.sources import require_sources
    from sonolex.study.profile import load_profile, profile_path
    from sonolex.study.report import runner
    from sonolex.study.run import Run, default_profile, find_data

    if device:
        from sonolex.study import hardware

        os.environ[hardware.SETTING] = device
        hardware.device()  # a wrong one is refused before anything is written
    if download:
        data = data or Path("data")
        data.mkdir(parents=True, exist_ok=True)
    source = find_data(data)
    settings = profile_path(profile or default_profile(source))
    if source and download:
        fetch(source, load_profile(str(settings)).sources)
    elif source and profile:
        require_sources(source, load_profile(str(settings)))
    run = Run.open(str(settings), source, out)
    print(f"Running the {run.profile.name} profile on {source or 'generated phantoms'}, in {run.folder}")
    if source is None:
        print("No data was named. For real scans: sonolex reproduce --data DIR [--download]")
    print(f"The report is {runner.reproduce(run, settings, force or [])}")


@app.command()
def describe(
    scans: Annotated[list[Path], Argument(help="Files and folders of pictures or DICOM.")],
    as_json: Annotated[bool, Option("--json", help="Print one line of JSON for each scan.")] = False,
    csv: Annotated[Path | None, Option(help="Write a table with a row for each nodule.")] = None,
    html: Annotated[Path | None, Option(help="Write one page with outlines and reasons.")] = None,
    masks: Annotated[Path | None, Option(help="Write a label picture for each scan into this folder.")] = None,
    dicom: Annotated[
        Path | None, Option(help="Write DICOM segmentations and reports into this folder. They name the patient.")
    ] = None,
    together: Annotated[bool, Option("--together", help="Take all scans and panes as views of one nodule.")] = False,
    model: Annotated[Path | None, Option(help="A bundle from your own run.")] = None,
    box: Annotated[tuple[int, int, int, int] | None, Option(help="Describe this box: left top right bottom.")] = None,
    encoder: Annotated[
        Path | None, Option(help="A folder with the pretrained encoder, for use without a network.")
    ] = None,
    anyway: Annotated[bool, Option("--anyway", help="Also assess what seems to be no breast scan.")] = False,
) -> None:
    """Find, outline and describe the nodules in scans."""
    from sonolex.description.batch import describe_files

    for name in ("SIGTERM", "SIGHUP"):  # as with Ctrl-C, finished rows are then kept
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    outputs = {"csv_file": csv, "html_file": html, "masks": masks, "dicom": dicom}
    if describe_files(scans, model, box, as_json=as_json, encoder=encoder, anyway=anyway, together=together, **outputs):
        raise typer.Exit(1)


@app.command()
def evaluate(
    data: Annotated[Path, Argument(help="A data folder, as `check` reads it.")],
    out: Annotated[Path, Option(help="The folder for the report.")],
    model: Annotated[Path | None, Option(help="A bundle. By default the shipped one.")] = None,
    by: Annotated[list[str] | None, Option(help="A column to divide the scans by. May be repeated.")] = None,
    sensitivity: Annotated[float, Option(min=0.01, max=1, help="The sensitivity to choose a threshold for.")] = 0.95,
) -> None:
    """Measure how well a model does on labelled scans. Nothing is trained, and no scan is dropped."""
    from sonolex.study.own import reporting

    for caution in reporting.evaluate(data, out, model, by=by or [], sensitivity=sensitivity):
        print(caution, file=sys.stderr)
    print(f"The report is {out / 'index.html'}")


@app.command()
def adapt(
    data: Annotated[Path, Argument(help="A data folder, as `check` reads it.")],
    out: Annotated[Path, Option(help="The folder for the new bundle.")],
    model: Annotated[Path | None, Option(help="The bundle to start from. By default the shipped one.")] = None,
) -> None:
    """Fit a model to your scanner, keeping only what helps on held-out patients."""
    from sonolex.study.own import reporting

    print(reporting.adapt(data, out, model))
    print(f"\nThe bundle is {out}. Use it with --model.")


@app.command()
def publish(
    run: Path,
    site: Path,
    with_scans: Annotated[bool, Option("--with-scans", help="Keep scans and private file names.")] = False,
) -> None:
    """Write a run's report as a site without scans, private file names or local paths."""
    from sonolex.study.report.site import publish as write_site

    write_site(run, site, with_scans)
    print(f"The site is {site / 'index.html'}")


@app.command()
def check(data: Path) -> None:
    """Check a data folder's manifests, scans and masks, and count its labels."""
    from sonolex.study.cohort.curation import read_curation
    from sonolex.study.cohort.sources import load_sources
    from sonolex.study.cohort.table import label_counts
    from sonolex.study.run import find_data

    find_data(data)
    cohort, _, notes = load_sources(data)
    curation = read_curation(data, cohort.index)
    print(label_counts(cohort).to_string())
    for name, note in [*notes.items(), *(("curation", note) for note in curation.notes)]:
        print(f"{name}: {note}")


@app.command()
def merge(source: Annotated[Path, Argument(help="A run folder, or a published site.")], run: Path) -> None:
    """Bring another run's finished jobs into this one. Those of another profile stand beside this one's results."""
    from sonolex.study.beside import set_beside
    from sonolex.study.beside_files import take_from_site
    from sonolex.study.report.site import MARKER
    from sonolex.study.upkeep import merge_runs

    if (source / MARKER).exists():
        name: str | None = " and ".join(take_from_site(source, run))
    else:
        print(f"Brought in {merge_runs(source, run)} jobs.")
        name = set_beside(source, run)
    if name:
        print(f"The next `sonolex reproduce --out {run}` shows the results of {name} beside its own.")


@app.command()
def prune(
    run: Path, dry_run: Annotated[bool, Option("--dry-run", help="List them, and delete nothing.")] = False
) -> None:
    """Delete the jobs and features of a run that neither its study nor a trial uses any more."""
    from sonolex.study import upkeep

    sizes = upkeep.prune(run, dry_run)
    for path in sizes:
        print(path.relative_to(run))
    print(f"{'Would delete' if dry_run else 'Deleted'} {len(sizes)} item(s), {sum(sizes.values()) / 2**20:.0f} MiB.")


@app.command()
def copy(folder: Path) -> None:
    """Copy the notebooks, the profiles and a manifest template out for editing."""
    from sonolex.files import study_files

    for name in ("notebooks", "params"):
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists already. Name another folder.")
    for name in ("notebooks", "params"):
        shutil.copytree(study_files(name), folder / name, ignore=shutil.ignore_patterns(".*"))
    print(f"Copied. Run in {folder}, `sonolex reproduce` uses these copies.")


def main() -> None:
    try:
        app()
    except (InputError, StudyError, OSError) as error:
        sys.exit(f"sonolex: {error}")
