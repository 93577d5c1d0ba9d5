"""Tell the study's own cells from those that a user edited or added: each of ours holds a digest of its text.

After changing a notebook that is to be released, run `python -m sonolex.study.report.seals`.
"""

from pathlib import Path
from typing import Any

import nbformat

from sonolex.files import digest, study_files

# The cells of that release, which stored runs keep, hold no digests themselves.
_FIRST_RELEASE = set(Path(__file__).with_name("seals-0.1.0.txt").read_text().split())


def is_ours(cell: Any) -> bool:
    seal = digest(cell.source)
    return seal == cell.metadata.get("seal") or seal in _FIRST_RELEASE


def built_in_notebooks() -> dict[Path, Any]:
    return {path: nbformat.read(path, 4) for path in study_files("notebooks").glob("*.ipynb")}


if __name__ == "__main__":
    for path, notebook in built_in_notebooks().items():
        for cell in notebook.cells:
            cell.metadata["seal"] = digest(cell.source)
        nbformat.write(notebook, path)
