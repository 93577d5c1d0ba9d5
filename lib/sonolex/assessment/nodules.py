"""A described nodule: its category, the reasons for it, and what a correction would change."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from sonolex.assessment import rules, text
from sonolex.assessment.category import CategoryModel, Chances, certain
from sonolex.errors import InputError
from sonolex.lexicon import DESCRIPTORS, FINDINGS
from sonolex.spellings import term

# The probabilities that agree with each category. Those that spare a biopsy get no more than BI-RADS allows them.
AGREEING = {"2": (0, 0.02), "3": (0, 0.02), "4A": (0, 0.5), "4B": (0, 1), "4C": (0.1, 1), "5": (0.1, 1)}


def size_in_mm(box: list[int], pixel_mm: float | None) -> list[float] | None:
    return [round((box[i + 2] - box[i]) * pixel_mm, 1) for i in (0, 1)] if pixel_mm else None


@dataclass(frozen=True)
class Nodule:
    box: list[int]  # left, top, right, bottom
    outline: list[list[int]]
    confidence: float
    p_malignant: float | None  # read from the image, so corrections leave it as it is
    values: dict[str, str | None]
    chances: dict[str, dict[str, float]]
    category_model: CategoryModel | None = field(repr=False)
    size_mm: list[float] | None = None
    first_paper: bool = False  # there, the category reads the values and not their chances, and rule 2 applies
    corrected: tuple[str, ...] = ()

    @property
    def descriptors(self) -> dict[str, str | None]:
        return rules.without_round_orientation(dict.fromkeys(DESCRIPTORS) | self.values)

    @property
    def rule(self) -> tuple[str, str] | None:
        return rules.override(self.values) if self.first_paper else None

    @property
    def _read(self) -> Chances:
        return certain(self.values) if self.first_paper else self.chances

    @cached_property
    def category(self) -> str | None:
        if self.rule:
            return self.rule[1]
        return self.category_model.ranked(self._read)[0] if self.category_model and self._read else None

    @property
    def contributions(self) -> dict[str, float]:
        """What each descriptor adds to the suspicion, compared with a typical nodule."""
        return self.category_model.suspicion(self._read) if self.category_model else {}

    @property
    def disagreement(self) -> bool:
        if self.p_malignant is None or self.category is None:
            return False
        lowest, highest = AGREEING[self.category]
        return not lowest <= self.p_malignant <= highest

    def correct(self, **values: str) -> "Nodule":
        """The same nodule with these descriptors set, such as `margin="spiculated"`."""
        if unknown := set(values) - set(FINDINGS):
            raise InputError(f"{', '.join(sorted(unknown))} is not a descriptor; use {', '.join(DESCRIPTORS)}")
        values = {name: term(name, value) for name, value in values.items()}
        corrected = tuple(dict.fromkeys([*self.corrected, *values]))
        return replace(self, values=self.values | values, chances=self.chances | certain(values), corrected=corrected)

    @cached_property
    def changes(self) -> list[dict[str, str]]:
        """Each change of a single descriptor that would alter the category."""
        return [
            {"descriptor": name, "value": value, "category": category}
            for name, values in DESCRIPTORS.items()
            for value in values
            if name in self.chances and value != self.values.get(name)
            if (category := self.correct(**{name: value}).category) and category != self.category
        ]

    @property
    def text(self) -> str:
        sentences = [text.appearance(self.descriptors, self.size_mm)]
        if self.category:
            sentences.append(text.reasons(self.category, self.descriptors, self.contributions, self.rule))
        sentences.append(text.conclusion(self.category, self.p_malignant, self.disagreement))
        sentences += [text.alternatives(self.category, self.changes), text.corrections(self.corrected)]
        return " ".join(filter(None, sentences))

    def to_dict(self) -> dict[str, Any]:
        return {
            **{"box": self.box, "outline": self.outline, "confidence": round(self.confidence, 4)},
            **self.descriptors,
            **{"category": self.category, "p_malignant": self.p_malignant, "disagreement": self.disagreement},
            **{"text": self.text, "size_mm": self.size_mm, "changes": self.changes},
            "contributions": {name: round(part, 3) for name, part in self.contributions.items()},
            "probabilities": {name: {v: round(p, 3) for v, p in c.items()} for name, c in self.chances.items()},
        }
