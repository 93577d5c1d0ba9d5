"""Cut and augment both papers' network inputs in batches, on the device that holds the scans."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sonolex.study.hardware import constant
from sonolex.study.profile import Augmentation, Surround

# padded: the box, shrunk if too large, centred on zeros.  whole: the same for the whole scan.
# square: a square of the scan that holds the box.      stretched: the whole scan, resized to a square.
Framing = Literal["padded", "whole", "square", "stretched"]
PLAIN = Augmentation()


class Frame(NamedTuple):
    """What a crop shows, and at how many pixels."""

    framing: Framing
    size: int
    surround: Surround | None = None

    def window(self, boxes: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
        """The top left and bottom right corners of the part of each scan that a crop shows."""
        low, high = boxes[:, :2], boxes[:, 2:]
        extent, around = high - low, self.surround or Surround()
        outer_low = low - extent * constant([around.beside, around.above], boxes)
        outer_high = high + extent * constant([around.beside, around.behind], boxes)
        if self.framing == "padded":
            return outer_low.clamp(min=0), torch.minimum(outer_high, sizes)
        if self.framing == "square":
            side = torch.maximum(sizes.amin(1, keepdim=True), extent.amax(1, keepdim=True))
            if self.surround:
                side = torch.minimum(side, (outer_high - outer_low).amax(1, keepdim=True))
            corner = ((outer_low + outer_high - side) / 2).clamp(high - side, low)  # the box stays inside
            corner = corner.clamp((sizes - side).clamp(max=0), (sizes - side).clamp(min=0))
            return corner, corner + side
        return torch.zeros_like(sizes), sizes


class ScanStack:
    """Scans of any sizes in one flat buffer, so that a batch is cut without a loop or a copy from the host."""

    def __init__(self, scans: Sequence[np.ndarray], device: torch.device | str = "cpu") -> None:
        self.pixels = torch.from_numpy(np.concatenate([scan.ravel() for scan in scans])).to(device)
        self.sizes = torch.tensor([scan.shape[::-1] for scan in scans], device=device)
        self.starts = self.sizes.prod(1).cumsum(0) - self.sizes.prod(1)

    def _sample(self, index: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """Bilinear samples at continuous coordinates, in which pixel k spans k to k + 1."""
        width, height = self.sizes[index].T[:, :, None, None]
        x, y = torch.minimum(x - 0.5, width - 1).clamp(min=0), torch.minimum(y - 0.5, height - 1).clamp(min=0)
        column, row = x.long(), y.long()
        corner = self.starts[index, None, None] + row * width + column
        right, down, across = column < width - 1, (row < height - 1) * width, x - column
        upper, lower = (
            self.pixels.take(at).float().lerp(self.pixels.take(at + right).float(), across)
            for at in (corner, corner + down)
        )
        return upper.lerp(lower, y - row)

    def cut(self, index: Tensor, boxes: Tensor, frame: Frame, change: Augmentation = PLAIN) -> Tensor:
        """Crops of shape (scans, 1, size, size) from 0 to 1, each with its own draw of the augmentation."""

        def draw(*ranges: tuple[float, float]) -> Tensor:
            return torch.stack([boxes.new_empty(len(boxes)).uniform_(*limits) for limits in ranges], 1)

        sizes, size = self.sizes[index].float(), frame.size
        margin = (boxes[:, 2:] - boxes[:, :2]) * draw(change.grow_width, change.grow_height) / 2
        low, high = frame.window(boxes + torch.cat([-margin, margin], 1), sizes)
        extent, centre = high - low, (low + high) / 2
        if frame.framing in ("padded", "whole"):
            step, fine = (extent.amax(1, keepdim=True) / size).clamp(min=1).expand(-1, 2), 1
            centre = (centre - size / 2).floor() + size / 2  # a crop that is not shrunk keeps its exact pixels
        else:
            step, fine = extent / size, 2  # sampled twice as finely and averaged, against aliasing
            low, high = torch.zeros_like(sizes), sizes
        step = step / (1 + draw(change.zoom))
        centre = centre + extent * draw(change.shift_width, (0, 0))
        draws = draw(
            change.rotation_degrees, change.shear, (-float(change.flip), 1), change.contrast, change.brightness
        )
        degrees, shear, side, contrast, brightness = draws.T[:, :, None, None]
        ticks = (torch.arange(size * fine, device=boxes.device) + 0.5) / fine - size / 2
        u, v = ticks * torch.where(side < 0, -1, 1) + shear * ticks[:, None], ticks[:, None]
        cos, sin = degrees.deg2rad().cos(), degrees.deg2rad().sin()
        centre, step, low, high = (pair.T[:, :, None, None] for pair in (centre, step, low, high))
        x, y = centre[0] + step[0] * (cos * u - sin * v), centre[1] + step[1] * (sin * u + cos * v)
        inside = (x >= low[0]) & (x < high[0]) & (y >= low[1]) & (y < high[1])
        crops = self._sample(index, x, y) * inside
        mean = crops.sum((1, 2), keepdim=True) / inside.sum((1, 2), keepdim=True).clamp(min=1)
        crops = (crops * contrast + mean * (1 - contrast) + brightness).clamp(0, 255) * inside
        return F.avg_pool2d(crops[:, None], fine) / 255


def crop(
    grey: np.ndarray,
    box: Sequence[float] | np.ndarray,
    framing: Framing,
    size: int,
    change: Augmentation = PLAIN,
    *,
    surround: Surround | None = None,
) -> Tensor:
    """One scan's crop, as a batch of one."""
    frame = Frame(framing, size, surround)
    return ScanStack([grey]).cut(torch.tensor([0]), torch.tensor([list(box)]).float(), frame, change)
