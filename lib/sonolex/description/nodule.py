"""A described nodule: its category, the reasons for it, and what a correction would change."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from sonolex.description import text
from sonolex.errors import InputError
from sonolex.lexicon import Lexicon, without_round_orientation
from sonolex.model import risk
from sonolex.scans.geometry import Box
from sonolex.spellings import term


@dataclass(frozen=True)
class Nodule(ABC):
    """What any model says of a nodule. How it gets from descriptors to a category is the model's own."""

    box: list[int]  # left, top, right, bottom
    outline: list[list[int]]
    confidence: float
    values: dict[str, str | None]
    chances: dict[str, dict[str, float]]
    lexicon: Lexicon = field(kw_only=True, repr=False)
    size_mm: list[float] | None = field(default=None, kw_only=True)
    corrected: tuple[str, ...] = field(default=(), kw_only=True)
    # Of our model: the pane that it lies in, and what the readout read.
    pane: Box | None = field(default=None, kw_only=True, repr=False)
    evidence: np.ndarray = field(default_factory=lambda: np.zeros(0), kw_only=True, repr=False, compare=False)

    @property
    @abstractmethod
    def p_malignant(self) -> float | None: ...

    @property
    @abstractmethod
    def category(self) -> str | None: ...

    @property
    @abstractmethod
    def contributions(self) -> dict[str, float]:
        """What each descriptor adds to the suspicion."""

    @property
    @abstractmethod
    def verdict(self) -> str:
        """The sentences on the category and the probability."""

    @property
    def other_terms(self) -> dict[str, float]:
        """What else adds to the suspicion."""
        return {}

    @property
    def disagreement(self) -> bool:
        return False

    @property
    def descriptors(self) -> dict[str, str | None]:
        return without_round_orientation(dict.fromkeys(self.lexicon.options) | self.values)

    def __getattr__(self, name: str) -> str | None:
        """Each descriptor of the model's lexicon is an attribute."""
        if "lexicon" in vars(self) and name in self.lexicon.options:
            return self.descriptors[name]
        raise AttributeError(f"A nodule has no {name!r}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.lexicon.options]

    @property
    def probabilities(self) -> dict[str, dict[str, float]]:
        return {name: {value: round(p, 3) for value, p in own.items()} for name, own in self.chances.items()}

    def correct(self, **values: str | None) -> Self:
        """The same nodule with these descriptors set, such as `margin="spiculated"`. None leaves one as it is."""
        if unknown := set(values) - set(self.lexicon.findings):
            raise InputError(f"{', '.join(sorted(unknown))} is not a descriptor; use {', '.join(self.lexicon.options)}")
        given = {name: term(name, value, self.lexicon) for name, value in values.items() if value is not None}
        new = {name: value for name, value in given.items() if value != self.values.get(name)}
        corrected = tuple(dict.fromkeys([*self.corrected, *new]))
        chances = self.chances | {name: {value: 1.0} for name, value in new.items()}
        return replace(self, values=self.values | new, chances=chances, corrected=corrected)

    @cached_property
    def changes(self) -> list[dict[str, str]]:
        """Each change of a single descriptor that would alter the category."""
        return [
            {"descriptor": name, "value": value, "category": category}
            for name, values in self.lexicon.options.items()
            for value in values
            if name in self.chances and value != self.values.get(name)
            if (category := self.correct(**{name: value}).category) and category != self.category
        ]

    @property
    def text(self) -> str:
        alternatives = text.alternatives(self.category, self.changes, self.lexicon) if self.chances else ""
        sentences = [text.appearance(self.descriptors, self.lexicon, self.size_mm), self.verdict, alternatives]
        return " ".join(filter(None, [*sentences, text.corrections(self.corrected)]))

    def to_dict(self) -> dict[str, Any]:
        return {
            **{"box": self.box, "outline": self.outline, "confidence": round(self.confidence, 4)},
            **self.descriptors,
            **{"category": self.category, "p_malignant": self.p_malignant, "disagreement": self.disagreement},
            **{"text": self.text, "size_mm": self.size_mm, "changes": self.changes},
            "contributions": {name: round(part, 3) for name, part in self.contributions.items()},
            "other_terms": {name: round(part, 3) for name, part in self.other_terms.items()},
            "probabilities": self.probabilities,
            "corrected": list(self.corrected),
        }


@dataclass(frozen=True)
class SonolexNodule(Nodule):
    """Probability, category and reasons are all read from one sum."""

    scale: risk.RiskModel | None = field(repr=False)  # None if the model had neither pathology nor categories
    rest: float  # of the image; a correction leaves it as it is

    @cached_property
    def p_malignant(self) -> float | None:
        return self.scale.probability(self.descriptors, self.rest) if self.scale else None

    @property
    def category(self) -> str | None:
        return None if self.p_malignant is None else risk.category_of(self.p_malignant, self.descriptors, self.lexicon)

    @property
    def contributions(self) -> dict[str, float]:
        return self.scale.contributions(self.descriptors) if self.scale else {}

    @property
    def other_terms(self) -> dict[str, float]:
        return {text.REST: self.rest, "base": self.scale.base} if self.scale else {}

    @property
    def verdict(self) -> str:
        if self.p_malignant is None or self.category is None:
            return ""
        sentences = [
            text.grounds(self.category, self.p_malignant, self.descriptors, self.lexicon),
            text.reasons(self.descriptors, self.contributions | {text.REST: self.rest}, self.lexicon),
            text.management(self.category),
        ]
        return " ".join(filter(None, sentences))
