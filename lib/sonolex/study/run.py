"""A run folder: the settings, data and files through which the notebooks talk."""

import os
import platform
import shutil
import sys
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, NoReturn

import joblib
import pandas as pd
from filelock import FileLock, Timeout

from sonolex.errors import InputError, NotRun
from sonolex.files import check_format, check_ours, digest, file_digest, read_json, replacing, write_json
from sonolex.model.bundle import TrainedOn
from sonolex.study.cohort import cleaning
from sonolex.study.cohort.record import CohortScan
from sonolex.study.cohort.splits import Split, protocol_splits
from sonolex.study.cohort.table import COLUMNS, fingerprint, scan_records
from sonolex.study.ledger import note_use
from sonolex.study.profile import Profile, load_profile
from sonolex.study.project import Choice, completed, enter_project, remember
from sonolex.study.provenance import library_versions
from sonolex.study.results import Grounds, ResultFolder
from sonolex.study.stages import Versions

FORMAT = 1
MARKER = "run.json"
OWNER = "SONOLEX_RUN_OWNER"  # tells a notebook's kernel that its own study holds the folder's lock
CLEANING = "01_data_cleaning"


def default_profile(data: Path | None) -> str:
    if data is None:
        return "demo"
    from sonolex.study.hardware import device

    return "paper" if device().type == "cuda" else "cpu"


def find_data(data: str | Path | None) -> Path | None:
    named = data or os.environ.get("SONOLEX_DATA")
    if named and not Path(named).expanduser().is_dir():
        raise InputError(f"The data folder {named} does not exist.")
    return Path(named).expanduser().resolve() if named else None


def lock_run(folder: Path) -> FileLock:
    lock = FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another study is running in {folder}. Wait for it, or use --out.") from None
    return lock


def _with_defaults(settings: dict[str, Any]) -> dict[str, Any]:
    """An earlier release's record lacks the settings that were added since."""
    return Profile.model_validate(settings).model_dump(mode="json")


def _for_training(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that results depend on, once the cohort is made."""
    weights = {model: Path(file).name for model, file in settings["weights"].items()}
    return settings | {"weights": weights, "compute": None, "cleaning": None}


@dataclass
class Run:
    folder: Path
    profile: Profile
    data: Path | None  # None for phantoms
    grounds: Grounds = field(default_factory=Grounds, repr=False)  # of all that has been computed or loaded so far
    set_apart: bool = False  # from the study, even with the study's settings

    @classmethod
    def open(cls, profile: str = "", data: str | Path | None = None, out: str | Path | None = None) -> "Run":
        """Open or start a run. Empty arguments take the defaults of `sonolex reproduce`."""
        enter_project()
        source = find_data(data)
        settings = load_profile(profile or default_profile(source))
        folder = Path(out or Path("runs", settings.name)).expanduser().resolve()
        if source and folder.is_relative_to(source):
            raise InputError(f"The run folder {folder} lies inside the data folder, which is never written to.")
        check_ours(folder, MARKER)
        run = cls(folder, settings, source)
        if not (folder / MARKER).exists():
            write_json(folder / MARKER, {"format": FORMAT})
        check_format(run.record.get("format"), FORMAT, folder)
        if os.environ.get(OWNER) != str(folder):
            lock_run(folder).release()
        return run

    @classmethod
    def choose(cls, profile: str = "", data: str | Path | None = None, out: str | Path | None = None) -> "Run":
        """Open a run, and have the later notebooks follow it."""
        run = cls.open(profile, data, out)
        if not os.environ.get(OWNER):
            remember(Choice(*(str(part or "") for part in (profile, data, out))))
        return run

    @classmethod
    def follow(cls, profile: str = "", data: str | Path | None = None, out: str | Path | None = None) -> "Run":
        """Open the run that was last chosen, unless `data` or `out` names another."""
        enter_project()
        choice = Choice(*(str(part or "") for part in (profile, data, out)))
        return cls.open(*(choice if os.environ.get(OWNER) else completed(choice)))

    def new_trial(self) -> "Run":
        """The same scans, folds and finished jobs, with a profile to change. Nothing in it replaces the study's."""
        return replace(self, profile=self.profile.model_copy(deep=True), grounds=Grounds(), set_apart=True)

    @property
    def record(self) -> dict[str, Any]:
        return read_json(self.folder / MARKER)

    @property
    def cache(self) -> Path:
        return self.folder / "cache"

    @property
    def _basis(self) -> str:
        settings = self.profile.model_dump(include={"seed", "phantoms", "cleaning", "splits"})
        if settings["cleaning"]["published_folds"]:  # the default, which the first release's runs do not record
            del settings["cleaning"]["published_folds"]
        return digest(settings, self.data is None)

    @property
    def _has_cohort(self) -> bool:
        return self.record.get("basis") == self._basis

    @property
    def phantoms(self) -> bool:
        return self.record["phantoms"] if self._has_cohort else self.data is None

    def are_phantoms(self, scans: pd.DataFrame) -> bool:
        return all(Path(path).is_relative_to(self.cache) for path in scans.path)

    @property
    def trial(self) -> str | None:
        """A name for these settings, if they differ from those of the study whose cohort they use."""
        own = _for_training(self.profile.model_dump(mode="json"))
        if not self._has_cohort:
            return None
        if not self.set_apart and own == _for_training(_with_defaults(self.record["settings"])):
            return None
        return f"{self.profile.name}-{digest(own, self.record['data'])[:8]}"

    @property
    def outputs(self) -> Path:
        """Where results and bundles go. A trial's never replace the study's."""
        return self.folder / "trials" / self.trial if self.trial else self.folder

    def label_with(self, simple_cysts_kept: float | None) -> str:
        changed = simple_cysts_kept not in (None, self.profile.cleaning.simple_cysts_kept)
        return self.profile.name + (f" with simple_cysts_kept {simple_cysts_kept}" if changed else "")

    @property
    def label(self) -> str:
        """The profile, as captions name it."""
        label = self.label_with(self.record["settings"]["cleaning"]["simple_cysts_kept"] if self._has_cohort else None)
        return f"{label}, changed for the trial {self.trial}" if self.trial else label

    def _set_results_aside(self) -> None:
        """Move the results, with what they were made from, to a new folder."""
        if not any((self.folder / "results").glob("*.csv")):
            return
        aside = next(path for number in count(1) if not (path := self.folder / "superseded" / str(number)).exists())
        aside.mkdir(parents=True)
        for name in (MARKER, "cohort.csv", "splits.csv"):
            if (self.folder / name).exists():
                shutil.copy(self.folder / name, aside)
        for name in ("results", "bundles"):
            if (self.folder / name).exists():
                (self.folder / name).rename(aside / name)
        print(f"The cohort or the settings have changed, so the earlier results were moved to {aside}", file=sys.stderr)

    def save_cohort(self, table: pd.DataFrame, splits: pd.DataFrame, simple_cysts_kept: float | None = None) -> None:
        """Write the cohort and the split file, and record what they were made from."""
        from sonolex.study.hardware import device, fast_dtype, torch

        hashes = {source: fingerprint(scans) for source, scans in table.groupby("source")}
        settings = self.profile.model_dump(mode="json")
        if simple_cysts_kept is not None:
            settings["cleaning"]["simple_cysts_kept"] = simple_cysts_kept
        if not self._has_cohort or self.trial or self.record["data"] != hashes:
            self._set_results_aside()
            write_json(self.folder / MARKER, {"format": FORMAT})
        for name, content in (("cohort.csv", table), ("splits.csv", splits)):
            with replacing(self.folder / name) as partial:
                content.to_csv(partial)
        gpus = [torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())]
        hardware = {"system": f"{platform.system()} {platform.machine()}", "cores": joblib.cpu_count(), "gpus": gpus}
        record = {
            "format": FORMAT,
            "basis": self._basis,
            "phantoms": self.are_phantoms(table),
            "settings": settings,
            "data": hashes,
            "versions": library_versions(),
            "hardware": hardware | {"device": device().type, "precision": str(fast_dtype())},
        }
        write_json(self.folder / MARKER, record)
        for name in ("cohort", "every_scan", "_splits"):
            self.__dict__.pop(name, None)

    def require(self, notebook: str) -> NoReturn:
        if os.environ.get(OWNER) and (self.folder / "executed" / f"{notebook}.ipynb").exists():
            raise NotRun(f"It needs the output of {notebook}, which this data did not allow.")
        raise InputError(f"Run {notebook}.ipynb first: {self.folder} lacks its output for these settings and data.")

    def _read(self, path: Path, notebook: str, **options: Any) -> pd.DataFrame:
        if not self._has_cohort:
            self.require(CLEANING)
        if not path.exists():
            self.require(notebook)
        return pd.read_csv(path, keep_default_na=False, na_values=[""], low_memory=False, **options)

    @cached_property
    def cohort(self) -> pd.DataFrame:
        """The scans that cleaning kept."""
        return self.every_scan[self.every_scan.dropped.isna()]

    @cached_property
    def every_scan(self) -> pd.DataFrame:
        columns = COLUMNS | cleaning.COLUMNS
        table = self._read(self.folder / "cohort.csv", CLEANING, index_col="scan", dtype=columns)
        table = table.reindex(columns=list(columns)).astype(columns)  # a descriptor may have been added since
        if self.data and not any(Path(path).is_relative_to(self.data) for path in table.path):
            self.require(CLEANING)  # it was made from another data folder
        return table

    def scan(self, name: str) -> CohortScan:
        return scan_records(self.cohort.loc[[name]])[0]

    @cached_property
    def _splits(self) -> pd.DataFrame:
        return self._read(self.folder / "splits.csv", CLEANING, index_col="scan", dtype="str")

    def splits(self, *protocols: str) -> list[Split]:
        return protocol_splits(self._splits, *protocols)

    def trained_on(self, scans: pd.Index) -> TrainedOn:
        counts = self.cohort.source[scans].value_counts().sort_index()
        return TrainedOn(self.profile.name, self.phantoms, counts.to_dict())

    def uses(self, title: str, folder: Path, versions: Versions) -> None:
        """Note a job or a cache as the current one of that title, and as a ground of what is saved from now on."""
        note_use(self.outputs, title, folder)
        self.grounds.stages |= versions
        if folder.name not in self.grounds.jobs:
            self.grounds.jobs.append(folder.name)

    @property
    def _results(self) -> ResultFolder:
        return ResultFolder(self.outputs / "results")

    @property
    def _files(self) -> dict[str, str]:
        files = self.profile.weights | {"splits": self.folder / "splits.csv"}
        return {name: file_digest(file) for name, file in files.items() if file.exists()}

    def save(self, notebook: str, table: pd.DataFrame) -> None:
        """Leave a notebook's result for the later ones."""
        if self.trial:
            print(f"These settings are not the study's, so the result goes to {self.outputs}", file=sys.stderr)
        self._results.save(notebook, table, replace(self.grounds, files=self._files))

    def has(self, notebook: str) -> bool:
        """Whether it left a result, and nothing that this rests on has changed since."""
        current = self._results.is_current(notebook, self._files)
        if not current and self._results.table(notebook).exists():
            print(f"The result of {notebook} is outdated, and is not used. Run that notebook again.", file=sys.stderr)
        return current

    def load(self, notebook: str) -> pd.DataFrame:
        if self._has_cohort and not self.has(notebook):
            self.require(notebook)
        text = [name for name, kind in COLUMNS.items() if kind == "str"] + ["category_before_rules"]
        table = self._read(self._results.table(notebook), notebook, dtype=dict.fromkeys(text, "str"))
        self.grounds.results[notebook] = file_digest(self._results.table(notebook))
        return table
