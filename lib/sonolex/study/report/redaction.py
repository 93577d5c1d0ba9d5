"""Take paths, file names and whatever else a user typed into a notebook's code out of a published page."""

import re
from collections.abc import Iterable
from functools import cache
from html import escape

from pygments.lexers import PythonLexer
from pygments.token import Comment, String

from sonolex.lexicon import FINDINGS
from sonolex.scans.reading import SUFFIXES
from sonolex.study.report.seals import built_in_notebooks, is_ours

LEFT_OUT = "…"
_PATH = re.compile(r"""(?<![\w:/<.])(?:[A-Za-z]:[\\/]|\\\\\w|~[\\/]|\.{0,2}/[^\s"'<>/,]+/)[^\s"'<>,]*""")
_FILE = re.compile(rf"""[^\s"'<>,]+(?:{"|".join(map(re.escape, SUFFIXES))})\b""", re.IGNORECASE)
_EMBEDDED = re.compile(r"!\[[^\]]*\]\([^)]*\)|<img\b[^>]*>|data:image/[^\s\"')]*", re.IGNORECASE)
_MAGIC = re.compile(r"^(\s*[!%]+\w*).*", re.MULTILINE)


def _pieces(code: str) -> list[tuple[bool, str]]:
    """The code in pieces, each with whether it is free text: the inside of a string, or a comment."""
    tokens = PythonLexer().get_tokens(_MAGIC.sub(rf"\1 {LEFT_OUT}", code))
    syntax = (String.Affix, String.Escape, String.Interpol)
    return [((k in String or k in Comment) and k not in syntax and bool(t.strip("\"' \n")), t) for k, t in tokens]


@cache
def _our_words() -> set[str]:
    cells = [cell for notebook in built_in_notebooks().values() for cell in notebook.cells if is_ours(cell)]
    sources = [cell.source for cell in cells if cell.cell_type == "code"]
    return {text for source in sources for _, text in _pieces(source)}.union(*FINDINGS.values(), FINDINGS)


def code(source: str) -> str:
    """A user's cell without its own strings and comments."""
    return "".join(
        (f"# {LEFT_OUT}" if text.startswith("#") else LEFT_OUT) if free and text not in _our_words() else text
        for free, text in _pieces(source)
    )


def typed_paths(sources: Iterable[str]) -> list[str]:
    """The strings in a user's cells that may name files, with their last parts, longest first. They may hold spaces."""
    typed = {text for source in sources for free, text in _pieces(source) if free and text not in _our_words()}
    paths = {text for text in typed if "/" in text or _FILE.search(text)}
    return sorted({name for path in paths for name in (path, path.split("/")[-1]) if len(name) > 3}, key=len)[::-1]


def prose(text: str, typed: Iterable[str], with_scans: bool) -> str:
    """Text or markup without local paths and, unless scans are wanted, without pictures and their names."""
    for path in typed:
        if "/" in path or not with_scans:
            text = text.replace(path, LEFT_OUT).replace(escape(path), LEFT_OUT)
    if not with_scans:
        text = _FILE.sub(LEFT_OUT, _EMBEDDED.sub(LEFT_OUT, text))
    # A picture's base64 is full of slashes.
    return re.sub(rf"(base64,[\w+/]*)|{_PATH.pattern}", lambda match: match[1] or LEFT_OUT, text)
