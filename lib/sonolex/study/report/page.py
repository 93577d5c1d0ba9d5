"""How a notebook shows a table, a figure or a finding, so that the site can file it and know if it is private."""

import base64
import io
from collections.abc import Iterable
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from IPython.display import display
from matplotlib.figure import Figure
from PIL import Image

from sonolex.lexicon import DISCLAIMER
from sonolex.study.ledger import environments
from sonolex.study.provenance import differences
from sonolex.study.report import tables
from sonolex.study.run import Run

PHANTOMS = "Phantoms: made from generated scans, not from patients. These figures only show that the code runs."
NAMES = {
    "breast": "BrEaST",
    "busi": "BUSI",
    "uclm": "BUS-UCLM",
    "busbra": "BUS-BRA",
    "dataset-b": "Dataset B",
    "busis": "BUSIS",
}


def _encoded(figure: Figure, kind: str) -> str:
    with plt.rc_context({"pdf.fonttype": 42}):  # journals refuse type 3 fonts
        figure.savefig(file := io.BytesIO(), format=kind)
    return base64.b64encode(file.getvalue()).decode()


class PlainPage:
    """Of a notebook that is no part of a run."""

    vectors: tuple[str, ...] = ("pdf", "svg")  # the formats in which figures without scans are also kept

    def __init__(self, sources: Iterable[str], made_with: str, phantoms: bool = False) -> None:
        self.sources, self._made_with, self.phantoms = list(sources), made_with, phantoms
        sns.set_theme("paper", "ticks", "colorblind", font_scale=1.05, rc={"text.parse_math": False})
        plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False})
        notice = f"{PHANTOMS} {DISCLAIMER}" if self.phantoms else DISCLAIMER
        self._show({"text/html": f"<p><b>{notice}</b></p>"}, kind="notice")

    @property
    def made_with(self) -> str:
        return self._made_with

    def _show(self, bundle: dict[str, str], **about: Any) -> None:
        display(bundle, raw=True, metadata={"sonolex": about})

    def _origin(self, protocol: str | None, about: Iterable[str] = ()) -> str:
        if protocol is None:
            return "Data, protocol and readers: those of the works named."
        sources = [source for source in self.sources if source in about] or self.sources
        names = ", ".join(NAMES.get(source, source) for source in sources) or "none read yet"
        data = f"PHANTOMS ({names})" if self.phantoms else names
        return f"Data: {data}. Protocol: {protocol}. {self.made_with}."

    def say(self, text: str, private: bool = False) -> None:
        self._show({"text/html": f"<p>{escape(text)}</p>", "text/plain": text}, kind="text", private=private)

    def description(self, description: Any, private: bool = True) -> None:
        """A described scan. Where the scan is private, its report's text is not."""
        description = replace(description, image=Path(description.image).name)
        self._show(
            {"text/html": description.html(), "text/plain": str(description)},
            kind="scan",
            private=private,
            instead=" ".join(n.text for n in description.nodules) or description.note,
        )

    def warn(self, text: str) -> None:
        html = f"<p class='notice warning'><b>{escape(text)}</b></p>"
        self._show({"text/html": html, "text/plain": text}, kind="text", private=True)

    def not_run(self, what: str, reason: str) -> None:
        self.say(f"{what}: not run, as it {reason}.")

    def table(
        self, table: pd.DataFrame, name: str, title: str, protocol: str | None = "none", private: bool = False
    ) -> None:
        """Set `private` for a table that names files or patients, and no `protocol` for others' figures."""
        if table.empty:
            return self.say(f"{title}: nothing to show, as this data has no such scans or labels.")
        origin = self._origin(protocol, set(table.index.get_level_values(0)) - {"all"})
        caption = f"<p class='caption'><b>{escape(title)}</b><br><small>{escape(origin)}</small></p>"
        files = {"text/csv": tables.to_csv(table), "text/x-tex": tables.to_latex(table)}
        files["text/plain"] = f"{title}\n{tables.to_text(table)}"
        html = f"{caption}<div class='table'>{tables.to_html(table)}</div>"
        return self._show({"text/html": html, **files}, kind="table", name=name, private=private)

    def figure(
        self, figure: Figure | None, name: str, title: str, protocol: str = "none", private: bool = False
    ) -> None:
        """A figure that shows a picture is always private."""
        if figure is None:
            return self.say(f"{title}: nothing to show, as this data has no such scans or labels.")
        figure.suptitle(title, fontweight="bold", x=0.01, ha="left", wrap=True)
        figure.supxlabel(self._origin(protocol), x=0.01, ha="left", fontsize=8, color="0.35")
        figure.savefig(raw := io.BytesIO(), dpi=110)
        picture = Image.open(raw).convert("RGB")
        private = private or any(part.images for part in (figure, *figure.axes))
        (picture if private else picture.quantize(dither=Image.Dither.NONE)).save(png := io.BytesIO(), "PNG")
        bundle = {"image/png": base64.b64encode(png.getvalue()).decode(), "text/plain": title}
        vectors = {kind: _encoded(figure, kind) for kind in self.vectors if not private}
        return self._show(bundle, kind="figure", name=name, private=private, vectors=vectors)


class Page(PlainPage):
    """Of one of the study's notebooks."""

    vectors = ()

    def __init__(self, run: Run) -> None:
        super().__init__(run.record.get("data", []), "", run.phantoms)
        self.run, self.profile = run, run.label

    @property
    def made_with(self) -> str:
        return f"Profile: {self.profile}"

    def about(self, scans: pd.DataFrame, simple_cysts_kept: float | None = None) -> None:
        """Name these scans in the captions that follow, before they are the run's cohort."""
        self.sources, self.phantoms = list(scans.source.unique()), self.run.are_phantoms(scans)
        self.profile = self.run.label_with(simple_cysts_kept)

    def provenance(self) -> None:
        """Say how the run's jobs differ in commit, device or libraries, if they do."""
        if rows := differences(environments(self.run.folder, self.run.outputs)):
            self.table(pd.DataFrame(rows), "environments", "The jobs of this run were not all computed alike", "all")
