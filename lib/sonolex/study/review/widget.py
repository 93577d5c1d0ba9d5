"""The labelling widget for JupyterLab. It shows a session, and passes the reader's actions to it."""

import base64
import getpass
from pathlib import Path
from typing import Any

import anywidget
import cv2
import traitlets

from sonolex.errors import InputError
from sonolex.lexicon import DISCLAIMER
from sonolex.study.review.labels import LabelFolder
from sonolex.study.review.session import Session

ACTIONS = ("draw_box", "reshape", "select", "label", "delete", "make_first", "mark_normal", "name_patient")
MOVES = ("accept", "forward", "back", "undo")


class Review(anywidget.AnyWidget):
    _esm = Path(__file__).with_name("widget.js").read_text(encoding="utf-8")
    _css = Path(__file__).with_name("widget.css").read_text(encoding="utf-8")
    view = traitlets.Dict().tag(sync=True)
    picture = traitlets.Dict().tag(sync=True)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self._pictured, self._answered = session, Path(), 0
        self.on_msg(self._act)
        self._show("")

    def _picture(self) -> dict[str, Any]:
        if not (scan := self.session.scan):
            return {"width": 400, "height": 300, "source": ""}
        png = base64.b64encode(cv2.imencode(".png", scan.rgb[..., ::-1])[1]).decode()
        return {"width": scan.rgb.shape[1], "height": scan.rgb.shape[0], "source": f"data:image/png;base64,{png}"}

    def _show(self, message: str) -> None:
        footer = f"Labels are saved in {self.session.labels.folder}. {DISCLAIMER}"
        self._answered += 1
        with self.hold_sync():
            if self._pictured != self.session.path:
                self.picture, self._pictured = self._picture(), self.session.path
            self.view = self.session.view() | {"message": message, "footer": footer, "answered": self._answered}

    def _act(self, _widget: object, sent: dict[str, Any], _buffers: object) -> None:
        """A key that was pressed before the next scan showed must not accept that scan unseen."""
        if sent["image"] != self.view["image"] or sent["action"] not in (*ACTIONS, *MOVES):
            return
        try:
            getattr(self.session, sent["action"])(**sent["with"])
        except (InputError, OSError) as error:
            self._show(str(error))
        else:
            self._show("")

    def close(self) -> None:
        if "session" in vars(self) and self.session.suggestions:
            self.session.suggestions.stopped.set()
        super().close()


def review(
    folder: str | Path,
    reader: str | None = None,
    *,
    out: str | Path | None = None,
    blind: bool = False,
    in_order: bool = False,
    model: str | Path | None = None,
) -> Review:
    """Label the scans in a folder, in JupyterLab. For research only.

    `reader` is by default your login name, and `out`, where the labels go, is FOLDER-labels beside the folder.
    The least certain scans come first, unless `in_order`. With `blind`, the model is not used at all.
    """
    if not (scans := Path(folder).expanduser().resolve()).is_dir():
        raise InputError(f"The folder {folder} does not exist.")
    target = Path(out).expanduser().resolve() if out else scans.with_name(f"{scans.name}-labels")
    labels = LabelFolder(target, scans, (reader or getpass.getuser()).strip())
    return Review(Session(labels, model, blind=blind, in_order=in_order))
