"""`describe`, and its result as text, JSON, CSV rows and HTML."""

import base64
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from threadpoolctl import ThreadpoolController

from sonolex.description import text
from sonolex.description.assessment import Assessment
from sonolex.description.html import render
from sonolex.description.loading import load_assessor
from sonolex.description.nodule import Nodule
from sonolex.errors import InputError
from sonolex.lexicon import DISCLAIMER, Lexicon
from sonolex.scans.geometry import Box
from sonolex.scans.reading import Scan, from_array, read_scan

PLACE = ["nodule", "left", "top", "right", "bottom", "width_mm", "height_mm"]
THIRD = "other_width_mm"  # of views that are taken together
_THREADS = ThreadpoolController()


class Detail(NamedTuple):
    """Of a picture on a page."""

    side: int
    quality: int  # of its JPEG


FINE, COARSE = Detail(800, 85), Detail(420, 65)


def csv_columns(lexicon: Lexicon, together: bool = False) -> list[str]:
    answer = ["category", "p_malignant", "disagreement", "text"]
    return ["image", "scan_p_malignant", *PLACE, *[THIRD] * together, "confidence", *lexicon.options, *answer]


@dataclass(frozen=True)
class Description:
    """What was found in one scan."""

    image: str
    assessment: Assessment
    phantom_model: bool
    scan: Scan = field(repr=False, compare=False)

    @property
    def nodules(self) -> list[Nodule]:
        return self.assessment.nodules

    @property
    def p_malignant(self) -> float | None:
        return self.assessment.p_malignant

    @property
    def assessed(self) -> bool:
        """False for a picture that was refused, as no B-mode scan of a breast."""
        return self.assessment.views > 0

    @property
    def views(self) -> list["Description"]:
        """The scans that it rests on."""
        return [self]

    @property
    def caveats(self) -> list[str]:
        """On what was and was not read."""
        doubt = self.assessment.doubt
        notes = [(text.overridden if self.assessed else text.refused)(doubt, self.scan)] if doubt else []
        if self.assessed and self.assessment.other_panes:
            notes.append(text.other_panes(self.assessment.other_panes))
        if self.scan.frames > 1:
            notes.append(f"Only frame {self.scan.frames // 2 + 1} of {self.scan.frames} was read.")
        return notes

    @property
    def note(self) -> str:
        notes = [text.no_nodule(self.p_malignant)] if self.assessed and not self.nodules else []
        notes += [text.split_screen(self.assessment.views)] if self.assessment.views > 1 else []
        return " ".join([*notes, *self.caveats, *[text.PHANTOM_MODEL] * self.phantom_model])

    def correct(self, nodule: int = 0, **values: str | None) -> "Description":
        """A copy in which one nodule has these descriptors, such as `margin="spiculated"`, and all that follows."""
        if not 0 <= nodule < len(self.nodules):
            raise InputError(f"There is no nodule {nodule}: this scan has {len(self.nodules)}, counted from 0.")
        nodules = [found.correct(**values) if i == nodule else found for i, found in enumerate(self.nodules)]
        return replace(self, assessment=self.assessment._replace(nodules=nodules))

    def labels(self) -> np.ndarray:
        """At the scan's size: 1 in the first nodule, 2 in the second and so on, and 0 elsewhere."""
        labels = np.zeros(self.scan.rgb.shape[:2], np.uint8)
        for number, nodule in reversed(list(enumerate(self.nodules, start=1))):
            cv2.fillPoly(labels, [np.array(nodule.outline, np.int32)], number)
        return labels

    def to_dict(self) -> dict[str, Any]:
        nodules = [nodule.to_dict() for nodule in self.nodules]
        about = {"assessed": self.assessed, "note": self.note, "disclaimer": DISCLAIMER}
        return {"image": self.image, "p_malignant": self.p_malignant, "nodules": nodules, **about}

    def csv_rows(self) -> list[dict[str, Any]]:
        """A row for each nodule, or one for a scan without any."""
        scan = {"image": self.image, "scan_p_malignant": self.p_malignant}
        return [
            scan
            | nodule.to_dict()
            | dict(zip([*PLACE, THIRD], [number, *nodule.box, *(nodule.size_mm or [])], strict=False))
            | {"text": f"{nodule.text} {self.note}".strip()}
            for number, nodule in enumerate(self.nodules, start=1)
        ] or [scan | {"text": self.note}]

    def __str__(self) -> str:
        paragraphs = [
            f"Nodule {number}, box {nodule.box}, confidence {nodule.confidence:.2f}. {nodule.text}"
            for number, nodule in enumerate(self.nodules, start=1)
        ]
        wrapped = [textwrap.indent(textwrap.fill(part, 96), "  ") for part in (*paragraphs, self.note) if part]
        return "\n".join([self.image, *wrapped])

    def _picture(self, detail: Detail) -> dict[str, Any]:
        height, width = self.scan.rgb.shape[:2]
        scale = min(detail.side / max(height, width), 1)
        shown = cv2.resize(
            self.scan.rgb[..., ::-1],
            [max(round(side * scale), 1) for side in (width, height)],
            interpolation=cv2.INTER_AREA,
        )
        jpeg = base64.b64encode(cv2.imencode(".jpg", shown, [cv2.IMWRITE_JPEG_QUALITY, detail.quality])[1]).decode()
        return {"width": width, "height": height, "jpeg": jpeg, "nodules": self.nodules}

    def html(self, standalone: bool = False, *, number: int = 0, detail: Detail = FINE) -> str:
        """`number` is its place on a page of many."""
        shown = {"description": self, "pictures": [view._picture(detail) for view in self.views], "number": number}
        return render("description.html", standalone=standalone, percent=text.percent, **shown)

    def _repr_html_(self) -> str:
        return self.html(standalone=True)


def describe(
    path_or_array: str | Path | np.ndarray,
    model: str | Path | None = None,
    box: Sequence[float] | None = None,
    encoder: str | Path | None = None,
    anyway: bool = False,
) -> Description:
    """Find and describe the nodules of a scan. For research only.

    `model` is a bundle's folder. With `box` (left, top, right, bottom), the nodule in it is described instead.
    `encoder` is a folder with the pretrained encoder, for a machine that cannot fetch it.
    With `anyway`, a picture is assessed even if it seems to be no B-mode scan of a breast.
    """
    if isinstance(path_or_array, np.ndarray):
        name, scan = "array", from_array(path_or_array)
    else:
        name, scan = str(path_or_array), read_scan(path_or_array)
    height, width = scan.rgb.shape[:2]
    if box is not None and not (len(box) == 4 and 0 <= box[0] < box[2] <= width and 0 <= box[1] < box[3] <= height):
        raise InputError(f"{name}: the box {list(box)} is not left, top, right, bottom inside {width} × {height}")
    loaded = load_assessor(model, encoder)
    try:
        # NumPy's threads would spin on after each small product, and halve the speed of the encoder's.
        with _THREADS.limit(limits=1, user_api="blas"):
            assessment = loaded.assess(scan, None if box is None else _whole_pixels(box), anyway)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    return Description(name, assessment, loaded.settings.trained_on.phantoms, scan)


def _whole_pixels(box: Sequence[float]) -> Box:
    return math.floor(box[0]), math.floor(box[1]), math.ceil(box[2]), math.ceil(box[3])
