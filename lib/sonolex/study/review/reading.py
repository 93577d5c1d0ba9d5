"""One reader's view of one scan, with what the model suggested beside what the reader set."""

from dataclasses import dataclass, field

from sonolex.lexicon import without_round_orientation

Labels = dict[str, str | None]  # by descriptor; several margins are joined by " & "


@dataclass(frozen=True)
class Finding:
    outline: list[list[int]]
    redrawn: bool = False  # whether the outline is not the one that the model found by itself
    evidence: list[float] = field(default_factory=list)  # that the model read; none in blind mode
    suggested: Labels = field(default_factory=dict)
    given: Labels = field(default_factory=dict)  # by the reader, who alone gives the category

    @property
    def labels(self) -> Labels:
        return {name: value for name, value in without_round_orientation(self.suggested | self.given).items() if value}

    @property
    def accepted(self) -> list[str]:
        """What is as the model suggested it."""
        same = [name for name, value in self.labels.items() if self.suggested.get(name) == value]
        return ["outline"] * (not self.redrawn) + same

    @property
    def changed(self) -> list[str]:
        differing = [name for name, value in self.given.items() if self.suggested.get(name, value) != value]
        return ["outline"] * self.redrawn + differing


@dataclass(frozen=True)
class Reading:
    findings: list[Finding] = field(default_factory=list)  # the first is the one that a manifest describes
    normal: bool = False
    found: int | None = None  # how many nodules the model suggested; None if the reader was never shown its answer
    patient: str = ""  # if the reader corrected it


@dataclass(frozen=True)
class Work:
    draft: Reading
    accepted: Reading | None = None  # only this is a label

    @property
    def state(self) -> str:
        if self.accepted is None:
            return "not accepted yet"
        return "accepted" if self.draft == self.accepted else "changed since it was accepted"
