"""The BI-RADS descriptors, each as one record, and the assessment categories."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

DISCLAIMER = "For research only. Sonolex is not a medical device and must not be used for diagnosis."

Values = Mapping[str, str | None]  # of one nodule, by descriptor


@dataclass(frozen=True)
class Value:
    name: str
    suspicion: int = 0  # its rank: below 0 it speaks for a benign nodule, and above 0 against
    spellings: tuple[str, ...] = ()  # that manifests and corrections may use
    phrase: str = ""  # as in "raised by the ...", where the descriptor's pattern does not fit
    shown: str = ""  # as in "It shows ...", where the phrase does not fit


@dataclass(frozen=True)
class Descriptor:
    name: str
    values: tuple[Value, ...]
    pattern: str = "{value} {name}"  # of its values' phrases
    measures: tuple[str, ...] = ()  # of geometry and echo, which our model reads for it besides the tokens

    @cached_property
    def by_name(self) -> dict[str, Value]:
        return {value.name: value for value in self.values}


@dataclass(frozen=True)
class Lexicon:
    """The terms that a model speaks in. A bundle stores its own."""

    descriptors: tuple[Descriptor, ...]
    suggestivity: Descriptor  # the first paper's further finding

    @cached_property
    def findings(self) -> dict[str, Descriptor]:
        return {finding.name: finding for finding in (*self.descriptors, self.suggestivity)}

    @cached_property
    def options(self) -> dict[str, tuple[str, ...]]:
        """The names of each descriptor's values."""
        return {descriptor.name: tuple(descriptor.by_name) for descriptor in self.descriptors}

    @cached_property
    def terms(self) -> list[tuple[str, str]]:
        """Every finding with each of its values."""
        return [(name, value) for name, finding in self.findings.items() for value in finding.by_name]

    def phrase(self, name: str, value: str | None) -> str:
        if value is None:
            return f"lack of a clear {name}"
        finding = self.findings[name]
        return finding.by_name[value].phrase or finding.pattern.replace("{value}", value).replace("{name}", name)

    def suspicious(self, values: Values) -> list[str]:
        """The descriptors that rule out "probably benign"."""
        return [d.name for d in self.descriptors if (value := values.get(d.name)) and d.by_name[value].suspicion > 0]

    def is_simple_cyst(self, values: Values) -> bool:
        return SIMPLE_CYST.items() <= values.items() and not self.suspicious(values)


SHAPE = Descriptor(
    "shape",
    (Value("oval", -1, ("ovoid",)), Value("round", -1), Value("irregular", 1)),
    measures=("tallness", "elongation", "concavity", "roughness", "blur", "size"),
)
MARGIN = Descriptor(
    "margin",
    (
        Value("circumscribed", -1, ("well defined",)),
        Value("indistinct", 1, ("ill defined",)),
        Value("angular", 1),
        Value("microlobulated", 1),
        Value("spiculated", 2),
    ),
    measures=("concavity", "roughness", "blur", "weakest edge", "typical edge"),
)
ORIENTATION = Descriptor(
    "orientation",
    (
        Value("parallel", 0, ("horizontal", "wider than tall")),
        Value(
            "not parallel",
            1,
            ("non-parallel", "antiparallel", "vertical", "taller than wide"),
            phrase="non-parallel orientation",
        ),
    ),
    measures=("tallness", "upright axis"),
)
ECHOGENICITY = Descriptor(
    "echogenicity",
    (
        Value("anechoic", -2),
        Value("hypoechoic"),
        Value("isoechoic"),
        Value("hyperechoic", -1),
        Value("heterogeneous"),
        Value(
            "complex",
            1,
            ("complex cystic/solid", "complex cystic and solid"),
            phrase="complex cystic and solid echo pattern",
            shown="complex cystic and solid",
        ),
    ),
    pattern="{value} echo pattern",
    measures=("echo", "echo to fat", "echo to surroundings", "bright spread", "dark spread", "contrast", "grain"),
)
POSTERIOR = Descriptor(
    "posterior",
    (
        Value(
            "none",
            0,
            ("no", "absent", "no posterior features", "no features"),
            phrase="absence of posterior features",
            shown="no posterior features",
        ),
        Value("enhancement", -1),
        Value("shadowing", 1, ("shadow",)),
        Value(
            "combined",
            1,
            ("combined pattern",),
            phrase="combined posterior pattern",
            shown="a combined posterior pattern",
        ),
    ),
    pattern="posterior {value}",
    measures=("behind to beside", "behind to above", "near column", "near column, bright", "far column"),
)
HALO = Descriptor(
    "halo",
    (
        Value("absent", 0, ("no", "none", "false", "0"), phrase="absence of a halo", shown="no halo"),
        Value("present", 1, ("yes", "true", "1"), phrase="echogenic halo", shown="an echogenic halo"),
    ),
    measures=("collar to surroundings", "collar to fat"),
)
NO_SUGGESTIVITY = "no clear suggestivity"
SUGGESTIVITY = Descriptor(
    "suggestivity",
    (
        Value(NO_SUGGESTIVITY, phrase="lack of a clear suggestivity"),
        Value("simple cyst"),
        Value("complicated cyst"),
        Value("complex cyst"),
        Value("fibroadenoma"),
        Value("other benign finding"),
        Value("carcinoma"),
    ),
    pattern="suggestion of {value}",
)
LEXICON = Lexicon((SHAPE, MARGIN, ORIENTATION, ECHOGENICITY, POSTERIOR, HALO), SUGGESTIVITY)

# The names of the values, by descriptor, and by finding, which adds suggestivity.
DESCRIPTORS = LEXICON.options
FINDINGS = {name: tuple(finding.by_name) for name, finding in LEXICON.findings.items()}
MARGIN_KINDS = DESCRIPTORS["margin"][1:]  # of a margin that is not circumscribed, in rising suspicion
SIMPLE_CYST = {"echogenicity": "anechoic", "margin": "circumscribed", "posterior": "enhancement"}
# The descriptors in "mean kappa". Orientation is left out: the public data only has it from the masks.
HEADLINE = ("shape", "margin", "echogenicity", "posterior", "halo")


def without_round_orientation(findings: Mapping[str, Any]) -> dict[str, Any]:
    """A round nodule is neither parallel nor not parallel."""
    return {**findings, "orientation": None} if findings.get("shape") == "round" else dict(findings)


class Category(NamedTuple):
    assessment: str
    likelihood: float  # BI-RADS-Net's regression target: the middle of the category's range
    ceiling: float  # the highest likelihood of malignancy that the category allows
    management: str


CATEGORIES = {
    "2": Category("benign", 0.0, 0.0, "routine screening"),
    "3": Category("probably benign", 0.01, 0.02, "follow-up in six months"),
    "4A": Category("low suspicion", 0.06, 0.10, "tissue diagnosis"),
    "4B": Category("moderate suspicion", 0.30, 0.50, "tissue diagnosis"),
    "4C": Category("high suspicion", 0.725, 0.95, "tissue diagnosis"),
    "5": Category("highly suggestive of malignancy", 0.975, 1.0, "tissue diagnosis"),
}
REASSURING = ("2", "3")  # no biopsy follows
CALLED_MALIGNANT = ("4B", "4C", "5")  # how the first paper reads a radiologist's category
