"""A run folder: the settings, data and files through which the notebooks talk."""

import os
import platform
import shutil
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

import joblib
import pandas as pd
from filelock import FileLock, Timeout

from sonolex.data import cleaning, cohort
from sonolex.data.splits import Split, protocol_splits
from sonolex.errors import InputError, NotRun
from sonolex.profile import Profile, load_profile
from sonolex.storage import check_format, check_ours, digest, read_json, replacing, write_json

FORMAT = 1
MARKER = "run.json"
OWNER = "SONOLEX_RUN_OWNER"  # tells a notebook's kernel that its own study holds the folder's lock
CLEANING = "01_data_cleaning"
PACKAGES = ["sonolex", "torch", "torchvision", "timm", "ultralytics-opencv-headless", "captum", "scikit-learn"]
PACKAGES += ["opencv-python-headless", "numpy", "pandas", "papermill"]


def default_profile(data: Path | None) -> str:
    if data is None:
        return "demo"
    from sonolex.hardware import device

    return "paper" if device().type == "cuda" else "cpu"


def find_data(data: str | Path | None) -> Path | None:
    named = data or os.environ.get("SONOLEX_DATA")
    if named and not Path(named).expanduser().is_dir():
        raise InputError(f"The data folder {named} does not exist.")
    return Path(named).expanduser().resolve() if named else None


@dataclass
class Run:
    folder: Path
    profile: Profile
    data: Path | None  # None for phantoms

    @classmethod
    def open(cls, profile: str = "", data: str | Path | None = None, out: str | Path | None = None) -> "Run":
        """Open or start a run. Empty arguments take the defaults of `sonolex reproduce`."""
        source = find_data(data)
        settings = load_profile(profile or default_profile(source))
        top = Path.cwd().parent if Path.cwd().name == "notebooks" else Path.cwd()
        folder = Path(out or top / "runs" / settings.name).expanduser().resolve()
        if source and folder.is_relative_to(source):
            raise InputError(f"The run folder {folder} lies inside the data folder, which is never written to.")
        check_ours(folder, MARKER)
        run = cls(folder, settings, source)
        if not (folder / MARKER).exists():
            write_json(folder / MARKER, {"format": FORMAT})
        check_format(run.record.get("format"), FORMAT, folder)
        if os.environ.get(OWNER) != str(folder):
            run.lock().release()
        return run

    def lock(self) -> FileLock:
        lock = FileLock(self.folder / ".lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"Another study is running in {self.folder}. Wait for it, or use --out.") from None
        return lock

    @property
    def record(self) -> dict[str, Any]:
        return read_json(self.folder / MARKER)

    @property
    def cache(self) -> Path:
        return self.folder / "cache"

    @property
    def _basis(self) -> str:
        settings = self.profile.model_dump(include={"seed", "phantoms", "cleaning", "splits"})
        return digest(settings, self.data is None)

    def save_cohort(self, table: pd.DataFrame, splits: pd.DataFrame) -> None:
        """Write the cohort and the split file, and record what they were made from."""
        from sonolex.hardware import device, fast_dtype, torch

        hashes = {source: cohort.fingerprint(scans) for source, scans in table.groupby("source")}
        if (self.record.get("data"), self.record.get("basis")) != (hashes, self._basis):
            write_json(self.folder / MARKER, {"format": FORMAT})
            shutil.rmtree(self.folder / "results", ignore_errors=True)
        for name, content in (("cohort.csv", table), ("splits.csv", splits)):
            with replacing(self.folder / name) as partial:
                content.to_csv(partial)
        gpus = [torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())]
        hardware = {"system": f"{platform.system()} {platform.machine()}", "cores": joblib.cpu_count(), "gpus": gpus}
        record = {
            "format": FORMAT,
            "basis": self._basis,
            "phantoms": self.data is None,
            "settings": self.profile.model_dump(mode="json"),
            "data": hashes,
            "versions": {"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
            "hardware": hardware | {"device": device().type, "precision": str(fast_dtype())},
        }
        write_json(self.folder / MARKER, record)
        for name in ("cohort", "_splits"):
            self.__dict__.pop(name, None)

    def require(self, notebook: str) -> NoReturn:
        if os.environ.get(OWNER) and (self.folder / "executed" / f"{notebook}.ipynb").exists():
            raise NotRun(f"It needs the output of {notebook}, which this data did not allow.")
        raise InputError(f"An input is missing for these settings and data. Run {notebook}.ipynb first.")

    def _read(self, name: str, notebook: str, **options: Any) -> pd.DataFrame:
        if self.record.get("basis") != self._basis:
            self.require(CLEANING)
        if not (self.folder / name).exists():
            self.require(notebook)
        return pd.read_csv(self.folder / name, keep_default_na=False, na_values=[""], **options)

    @cached_property
    def cohort(self) -> pd.DataFrame:
        """The scans that cleaning kept."""
        table = self._read("cohort.csv", CLEANING, index_col="scan", dtype=cohort.COLUMNS | cleaning.COLUMNS)
        return table[table.dropped.isna()]

    @cached_property
    def _splits(self) -> pd.DataFrame:
        return self._read("splits.csv", CLEANING, index_col="scan", dtype="str")

    def splits(self, *protocols: str) -> list[Split]:
        return protocol_splits(self._splits, *protocols)

    def save(self, notebook: str, table: pd.DataFrame) -> None:
        """Leave a notebook's result for the later ones."""
        with replacing(self.folder / "results" / f"{notebook}.csv") as partial:
            table.to_csv(partial, index=False)

    def has(self, notebook: str) -> bool:
        return (self.folder / "results" / f"{notebook}.csv").exists()

    def load(self, notebook: str) -> pd.DataFrame:
        text = [name for name, kind in cohort.COLUMNS.items() if kind == "str"] + ["category_before_rules"]
        return self._read(f"results/{notebook}.csv", notebook, dtype=dict.fromkeys(text, "str"))
