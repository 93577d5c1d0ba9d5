"""The sentences of a report, in BI-RADS terms."""

from collections.abc import Mapping, Sequence

from sonolex.lexicon import CATEGORIES, NO_SUGGESTIVITY, REASSURING

NO_NODULE = "No nodule was found. This does not rule one out: the model misses some nodules, cancers among them."
NOT_A_SCAN = "This picture does not look like a B-mode ultrasound scan, so it was not assessed."
_PHRASES = {
    ("echogenicity", "complex"): "complex cystic and solid echo pattern",
    ("orientation", "not parallel"): "non-parallel orientation",
    ("posterior", "none"): "absence of posterior features",
    ("posterior", "combined"): "combined posterior pattern",
    ("halo", "present"): "echogenic halo",
    ("halo", "absent"): "absence of a halo",
}
_PATTERNS = {"echogenicity": "{} echo pattern", "posterior": "posterior {}", "suggestivity": "suggestion of {}"}

Values = Mapping[str, str | None]


def phrase(name: str, value: str | None) -> str:
    if value is None or value == NO_SUGGESTIVITY:
        return f"lack of a clear {name}"
    return _PHRASES.get((name, value)) or _PATTERNS.get(name, f"{{}} {name}").format(value)


def _a(words: str) -> str:
    return f"{'an' if words[0] in 'aeiou' else 'a'} {words}"


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def percent(probability: float) -> str:
    return "below 1%" if probability < 0.01 else "above 99%" if probability > 0.99 else f"{probability:.0%}"


def appearance(values: Values, size_mm: Sequence[float] | None = None) -> str:
    echo = {"complex": "complex cystic and solid"}.get(values["echogenicity"] or "", values["echogenicity"])
    first = _a(f"{', '.join(filter(None, [values['shape'], echo]))} nodule".strip())
    first += f" of {size_mm[0]:.0f} × {size_mm[1]:.0f} mm" if size_mm else ""
    first += f", {values['orientation']} to the skin" if values["orientation"] else ""
    first += f", with {_a(phrase('margin', values['margin']))}" if values["margin"] else ""
    behind = {"none": "no posterior features", "combined": "a combined posterior pattern", None: None}
    signs = [
        behind.get(values["posterior"], f"posterior {values['posterior']}"),
        {"present": "an echogenic halo", "absent": "no halo", None: None}[values["halo"]],
    ]
    sentences = [f"A{first[1:]}."]
    if shown := [sign for sign in signs if sign]:
        sentences.append(f"It shows {_listed(shown)}.")
    if (suggested := values.get("suggestivity")) and suggested != NO_SUGGESTIVITY:
        sentences.append(f"It suggests {_a(suggested).replace('an other', 'another')}.")
    return " ".join(sentences)


def reasons(category: str, values: Values, contributions: Mapping[str, float], rule: tuple[str, str] | None) -> str:
    opening = f"BI-RADS {category} ({CATEGORIES[category].assessment})"
    if rule:
        return f'{opening}, which the rule for "{rule[0]}" sets.'
    strongest = sorted(contributions, key=lambda name: -abs(contributions[name]))
    clauses = [
        f"{verb} by the {_listed([phrase(name, values.get(name)) for name in names])}"
        for verb, sign in (("raised", 1), ("lowered", -1))
        if (names := [name for name in strongest if sign * contributions[name] >= 0.15][:3])
    ]
    return f"{opening}: suspicion is {', and '.join(clauses)}." if clauses else f"{opening}."


def conclusion(category: str | None, probability: float | None, disagreement: bool) -> str:
    chance = (
        ""
        if probability is None
        else f"The probability of malignancy, read from the image, is {percent(probability)}. "
    )
    if category is None:
        return chance.strip()
    if disagreement and probability and category in REASSURING:
        usual, implied = CATEGORIES[category], next(name for name, c in CATEGORIES.items() if probability <= c.ceiling)
        return (
            f"{chance}The two disagree, so do not take the category alone as reassurance: its usual management is "
            f"{usual.management}, but that probability belongs to {implied}, which calls for "
            f"{CATEGORIES[implied].management}."
        )
    warning = "The two disagree, and the more suspicious one should weigh more. " if disagreement else ""
    return f"{chance}{warning}The category's usual management is {CATEGORIES[category].management}."


def alternatives(category: str | None, changes: Sequence[Mapping[str, str]]) -> str:
    """The single changes that would move the category furthest down and furthest up."""
    if category is None:
        return ""
    if not changes:
        return "No change of one descriptor would alter the category."
    rank = list(CATEGORIES).index
    lowest, highest = (pick(changes, key=lambda change: rank(change["category"])) for pick in (min, max))
    named = [lowest] * (rank(lowest["category"]) < rank(category))
    named += [highest] * (rank(highest["category"]) > rank(category))
    clauses = [f"{c['category']} with {phrase(c['descriptor'], c['value'])}" for c in named]
    return f"One change would alter it: it would be {', or '.join(clauses)}."


def corrections(names: Sequence[str]) -> str:
    return f"Set by the reader: {_listed(names)}." if names else ""
