"""The tables that notebooks leave for later ones, each with a record of what it rests on."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pandas as pd

from sonolex.files import file_digest, read_json, replacing, write_json
from sonolex.study.stages import Versions, are_current


@dataclass
class Grounds:
    """Besides the settings and the cohort, which the run folder itself keeps apart."""

    stages: Versions = field(default_factory=dict)
    jobs: list[str] = field(default_factory=list)
    results: dict[str, str] = field(default_factory=dict)  # the digests of earlier notebooks' tables
    files: dict[str, str] = field(default_factory=dict)  # and of the split file and the profile's weights


@dataclass
class ResultFolder:
    folder: Path

    def table(self, name: str) -> Path:
        return self.folder / f"{name}.csv"

    def grounds(self, name: str) -> Grounds | None:
        """None for a table of the first release."""
        file = self.table(name).with_suffix(".json")
        return Grounds(**read_json(file)) if file.exists() else None

    def save(self, name: str, table: pd.DataFrame, grounds: Grounds) -> None:
        with replacing(self.table(name)) as partial:
            table.to_csv(partial, index=False)
        write_json(self.table(name).with_suffix(".json"), asdict(grounds))

    def is_current(self, name: str, files: dict[str, str]) -> bool:
        if not self.table(name).exists():
            return False
        if not (grounds := self.grounds(name)):
            return True
        earlier = all(
            self.is_current(other, files) and file_digest(self.table(other)) == digest
            for other, digest in grounds.results.items()
            if other < name
        )
        return earlier and are_current(grounds.stages) and grounds.files == files

    def resting_on(self, jobs: Collection[str]) -> list[Path]:
        return [
            table
            for table in self.folder.glob("*.csv")
            if (grounds := self.grounds(table.stem)) and set(grounds.jobs) & set(jobs)
        ]
