"""The HTML templates, which escape all text."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from sonolex.lexicon import DISCLAIMER

_OWN = Path(__file__).with_name("templates")


@cache
def _templates(folder: Path) -> Environment:
    return Environment(loader=FileSystemLoader([folder, _OWN]), autoescape=True, trim_blocks=True, lstrip_blocks=True)


def render(template: str, folder: Path = _OWN, /, **values: Any) -> str:
    """A template in another folder may extend `base.html` too."""
    return _templates(folder).get_template(template).render(disclaimer=DISCLAIMER, **values)
