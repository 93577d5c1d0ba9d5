"""One consistent set of labels for a scan, from the rows of its readers."""

from collections.abc import Iterable
from typing import Any

from sonolex.lexicon import CATEGORIES, DESCRIPTORS, FINDINGS, MARGIN_KINDS

Reading = dict[str, Any]
DESCRIBING = {*FINDINGS, *DESCRIPTORS["margin"]}
CONTRADICTION = "a normal scan cannot have a nodule's labels, box or pathology"


def _commonest(votes: Iterable[Any]) -> Any:
    """The first in a tie, and None without votes."""
    cast = [vote for vote in votes if vote is not None]
    return max(cast, key=cast.count, default=None)


def _sees_nodule(reading: Reading) -> bool | None:
    if reading.get("assessment") == "1":
        return False
    return bool(DESCRIBING & set(reading) or "box" in reading or reading.get("assessment", "0") != "0") or None


def _margin(readings: list[Reading]) -> dict[str, Any]:
    """First circumscribed or not, then the most suspicious kind, then the kinds that go with it."""
    for fields in (["circumscribed"], ["margin"], MARGIN_KINDS):
        votes = [tuple(reading[name] for name in fields) if fields[0] in reading else None for reading in readings]
        if winner := _commonest(votes):
            readings = [reading for reading, vote in zip(readings, votes, strict=True) if vote == winner]
    return {name: readings[0][name] for name in ("margin", *DESCRIPTORS["margin"]) if name in readings[0]}


def _labels(readings: list[Reading]) -> dict[str, Any]:
    voted = {name: _commonest(reading.get(name) for reading in readings) for name in (*FINDINGS, "category")}
    return {name: value for name, value in voted.items() if value and name != "margin"} | _margin(readings)


def with_category(reading: Reading) -> Reading:
    """An assessment of 0, 1, 4 or 6 is no category to learn from."""
    return reading | {"category": reading["assessment"]} if reading.get("assessment") in CATEGORIES else reading


def consensus(readings: list[Reading]) -> dict[str, Any]:
    """Pathology, or else a vote, says whether there is a nodule. Those who saw it then vote on each label."""
    votes = [_sees_nodule(reading) for reading in readings]
    pathology = _commonest(reading.get("pathology") for reading in readings)
    normal = pathology == "normal" if pathology else _commonest(votes) is False
    agreeing = [reading for reading, vote in zip(readings, votes, strict=True) if vote != normal]
    scan: dict[str, Any] = {"normal": normal}
    for reading in reversed(readings):
        dropped = {*DESCRIBING, "category", *(("box", "masks") if normal and reading not in agreeing else ())}
        scan |= {name: value for name, value in reading.items() if name not in dropped}
    undescribed = all(not DESCRIBING & set(r) for r, vote in zip(readings, votes, strict=True) if vote is False)
    if not agreeing or not undescribed or (normal and "box" in scan):
        return scan | {"problems": [("pathology" if pathology else "category", CONTRADICTION)]}
    if not normal:
        scan |= _labels(agreeing) | ({"malignant": pathology == "malignant"} if pathology else {})
    return scan | {"simple_cyst": scan.get("suggestivity") == "simple cyst"}
