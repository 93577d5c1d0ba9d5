"""The sentences of a report, in BI-RADS terms."""

from collections.abc import Mapping, Sequence

from sonolex.lexicon import CATEGORIES, NO_SUGGESTIVITY, Lexicon, Values
from sonolex.model.gate import Doubt
from sonolex.model.risk import band
from sonolex.scans.reading import Scan

PHANTOM_MODEL = "This model learnt only from generated phantoms, so its answers mean nothing for a real scan."
REST = "rest of the image"
LEADING = ("shape", "echogenicity", "orientation", "margin")  # these open a report, and any others follow


def _a(words: str) -> str:
    return f"{'an' if words[0] in 'aeiou' else 'a'} {words}"


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def percent(probability: float) -> str:
    """Rounded, but never down into a lower category."""
    if not 0.01 <= probability <= 0.99:
        return "below 1%" if probability < 0.01 else "above 99%"
    shown = round(probability, 2)
    return f"just over {shown:.0%}" if band(shown) != band(probability) else f"{shown:.0%}"


def no_nodule(probability: float | None) -> str:
    chance = "" if probability is None else f" The probability of malignancy is still {percent(probability)}."
    return (
        f"No nodule was found. This does not rule one out: the model misses some nodules, cancers among them.{chance}"
    )


def _doubted(doubt: Doubt, scan: Scan) -> str:
    if doubt == Doubt.NOT_BREAST:
        if scan.organ:
            return f"Its DICOM header names another body part than the breast ({scan.organ})"
        return "This scan does not look like one of a breast"
    if scan.other_kind:
        return f"Its DICOM header does not say ultrasound ({scan.other_kind})"
    return "This picture does not look like a B-mode ultrasound scan"


def refused(doubt: Doubt, scan: Scan) -> str:
    override = " If it is a breast scan, use --anyway, or anyway=True." if doubt == Doubt.NOT_BREAST else ""
    return f"{_doubted(doubt, scan)}, so it was not assessed.{override}"


def overridden(doubt: Doubt, scan: Scan) -> str:
    return f"{_doubted(doubt, scan)}. It was assessed on request, and the answer only holds for a breast scan."


def split_screen(views: int) -> str:
    return f"The screen shows {views} views, each assessed alone, so one nodule may be listed more than once."


def other_panes(count: int) -> str:
    return f"{count} further pane(s) did not look like B-mode, and were not assessed."


def together(used: int, views: int, further: int) -> str:
    """`used` of the views showed a nodule, and `further` nodules were found beside those."""
    combined = f"This combines the nodule of {used} of {views} view(s)."
    left_out = f"{further} further nodule(s) are left out. Describe each scan alone to see them."
    return " ".join([combined] * (used > 0) + [left_out] * (further > 0))


def _opening(values: Values, lexicon: Lexicon, size_mm: Sequence[float] | None) -> str:
    shape, echo, orientation, margin = (values.get(name) for name in LEADING)
    echo = echo and (lexicon.findings["echogenicity"].by_name[echo].shown or echo)
    sentence = _a(f"{', '.join(filter(None, [shape, echo]))} nodule".strip())
    sentence += f" of {' × '.join(f'{side:.0f}' for side in size_mm)} mm" if size_mm else ""
    sentence += f", {orientation} to the skin" if orientation else ""
    sentence += f", with {_a(lexicon.phrase('margin', margin))}" if margin else ""
    return f"A{sentence[1:]}."


def appearance(values: Values, lexicon: Lexicon, size_mm: Sequence[float] | None) -> str:
    sentences = [_opening(values, lexicon, size_mm)]
    signs = [
        descriptor.by_name[value].shown or lexicon.phrase(descriptor.name, value)
        for descriptor in lexicon.descriptors
        if descriptor.name not in LEADING and (value := values.get(descriptor.name))
    ]
    if signs:
        sentences.append(f"It shows {_listed(signs)}.")
    if (suggested := values.get("suggestivity")) and suggested != NO_SUGGESTIVITY:
        sentences.append(f"It suggests {_a(suggested).replace('an other', 'another')}.")
    return " ".join(sentences)


def named(category: str) -> str:
    return f"BI-RADS {category} ({CATEGORIES[category].assessment})"


def grounds(category: str, probability: float, values: Values, lexicon: Lexicon) -> str:
    """Why this category, for a model that reads it from the probability."""
    chance = f"{named(category)}: the probability of malignancy is {percent(probability)}"
    if band(probability) == "3" and (lifted_by := lexicon.suspicious(values)):
        signs = _listed([lexicon.phrase(name, values[name]) for name in lifted_by])
        return f"{chance}, but the {signs} {'lifts' if len(lifted_by) == 1 else 'lift'} category 3 to 4A."
    return f"{chance}, and the descriptors are those of a simple cyst." if category == "2" else f"{chance}."


def reasons(values: Values, contributions: Mapping[str, float], lexicon: Lexicon) -> str:
    """The three that raise the suspicion most, and the three that lower it most."""
    strongest = sorted(contributions, key=lambda name: -abs(contributions[name]))
    words = {name: name if name == REST else lexicon.phrase(name, values.get(name)) for name in strongest}
    clauses = [
        f"{verb} by {_listed([f'the {words[name]}' for name in names])}"
        for verb, sign in (("raised", 1), ("lowered", -1))
        if (names := [name for name in strongest if sign * contributions[name] >= 0.15][:3])
    ]
    return f"Suspicion is {', and '.join(clauses)}." if clauses else ""


def management(category: str) -> str:
    return f"The category's usual management is {CATEGORIES[category].management}."


def alternatives(category: str | None, changes: Sequence[Mapping[str, str]], lexicon: Lexicon) -> str:
    """The single changes that would move the category furthest down and furthest up."""
    if category is None:
        return ""
    if not changes:
        return "No change of one descriptor would alter the category."
    rank = list(CATEGORIES).index
    lowest, highest = (pick(changes, key=lambda change: rank(change["category"])) for pick in (min, max))
    named = [lowest] * (rank(lowest["category"]) < rank(category))
    named += [highest] * (rank(highest["category"]) > rank(category))
    clauses = [f"{c['category']} with {lexicon.phrase(c['descriptor'], c['value'])}" for c in named]
    return f"One change would alter it: it would be {', or '.join(clauses)}."


def corrections(names: Sequence[str]) -> str:
    return f"Set by the reader: {_listed(names)}." if names else ""
