"""The HTML templates, which escape all text."""

from typing import Any

from jinja2 import Environment, PackageLoader

from sonolex.lexicon import DISCLAIMER

_TEMPLATES = Environment(
    loader=PackageLoader("sonolex.description"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(disclaimer=DISCLAIMER, **values)
