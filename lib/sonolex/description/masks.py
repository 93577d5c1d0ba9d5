"""A label picture for each described scan."""

import hashlib
from functools import partial
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from sonolex.description.result import Description
from sonolex.description.scan_files import ScanFiles
from sonolex.scans.reading import is_picture


def _signature(description: Description) -> str:
    return f"Sonolex's outlines, for research only, of the scan {hashlib.sha256(description.scan.rgb.data).hexdigest()}"


class Masks(ScanFiles):
    def add(self, description: Description) -> None:
        (notes := PngInfo()).add_text("Comment", _signature(description))
        picture = Image.fromarray(description.labels())
        self.write(description, {".mask.png": partial(picture.save, pnginfo=notes)})

    def is_of(self, file: Path, description: Description) -> bool:
        if not is_picture(file):
            return False
        with Image.open(file) as picture:
            return picture.info.get("Comment") == _signature(description)
