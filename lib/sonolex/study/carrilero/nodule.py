"""A nodule as the first paper assesses it: the category by regression and rules, the probability from the image."""

from dataclasses import dataclass, field
from functools import cached_property

from sonolex.description import text
from sonolex.description.nodule import Nodule
from sonolex.lexicon import CATEGORIES, REASSURING, without_round_orientation
from sonolex.model.risk import band
from sonolex.study.carrilero import rules
from sonolex.study.carrilero.category import CategoryModel, Chances, certain

# The probabilities that agree with each category. Those that spare a biopsy get no more than BI-RADS allows them.
AGREEING = {"2": (0, 0.02), "3": (0, 0.02), "4A": (0, 0.5), "4B": (0, 1), "4C": (0.1, 1), "5": (0.1, 1)}


@dataclass(frozen=True)
class PaperNodule(Nodule):
    regression: CategoryModel | None = field(repr=False)
    from_image: float | None  # the network's probability of malignancy, which corrections leave as it is

    @property
    def p_malignant(self) -> float | None:
        return self.from_image

    @property
    def _read(self) -> Chances:
        """What the regression is given, after rule 1."""
        return certain(without_round_orientation(self.values), self.lexicon)

    @cached_property
    def category(self) -> str | None:
        if rule := rules.override(self.values):
            return rule[1]
        return self.regression.ranked(self._read)[0] if self.regression and self._read else None

    @property
    def contributions(self) -> dict[str, float]:
        """Compared with a typical nodule."""
        return self.regression.suspicion(self._read) if self.regression else {}

    @property
    def disagreement(self) -> bool:
        if self.from_image is None or self.category is None:
            return False
        lowest, highest = AGREEING[self.category]
        return not lowest <= self.from_image <= highest

    @property
    def verdict(self) -> str:
        sentences = []
        if self.category and (rule := rules.override(self.values)):
            sentences.append(f'{text.named(self.category)}, which the rule for "{rule[0]}" sets.')
        elif self.category:
            sentences += [
                f"{text.named(self.category)}.",
                text.reasons(self.descriptors, self.contributions, self.lexicon),
            ]
        if self.from_image is not None:
            sentences.append(f"The probability of malignancy, read from the image, is {text.percent(self.from_image)}.")
        return " ".join(filter(None, [*sentences, self._advice()]))

    def _advice(self) -> str:
        if self.category is None:
            return ""
        if not (self.disagreement and self.from_image):
            return text.management(self.category)
        if self.category not in REASSURING:
            return f"The two disagree, and the more suspicious one should weigh more. {text.management(self.category)}"
        implied = band(self.from_image)
        return (
            "The two disagree, so do not take the category alone as reassurance: its usual management is "
            f"{CATEGORIES[self.category].management}, but that probability belongs to {implied}, which calls for "
            f"{CATEGORIES[implied].management}."
        )
