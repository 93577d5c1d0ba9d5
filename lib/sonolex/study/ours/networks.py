"""Our model's frozen encoder, DINOv2-S, and the small head that turns its tokens into a mask."""

from functools import cache
from typing import Any

import numpy as np
import timm
import torch
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn
from torch.nn import functional as F

from sonolex.study.hardware import device, fast_dtype
from sonolex.study.networks.weights import hub_file, load_strictly, normalise, read_weights

ENCODER = "vit_small_patch14_dinov2.lvd142m"
BLOCKS = (6, 9)
PATCH, WIDTH = 14, 384
STEP = 1 / 12  # tokens are normalised and held as int8 in these steps, a quarter of the memory
UPSCALE = 4  # a mask has this many pixels a token, each way


class TokenEncoder:
    def __init__(self) -> None:
        source = hub_file(ENCODER)
        self.vit: Any = timm.create_model(ENCODER, num_classes=0, dynamic_img_size=True, weight_init="skip")
        load_strictly(self.vit, read_weights(source), source)
        self.vit.blocks = self.vit.blocks[: max(BLOCKS)]
        for (
            block
        ) in self.vit.blocks:  # in bfloat16 on the CPU, two plain products are twice as fast as the fused kernel
            block.attn.fused_attn = device().type == "cuda" or fast_dtype() == torch.float32
        self.learnt_positions = self.vit.pos_embed.detach().clone()
        self.vit.to(device(), fast_dtype()).eval()
        self.positions: dict[int, Tensor] = {}

    @torch.inference_mode()
    def __call__(self, pictures: np.ndarray) -> np.ndarray:
        """Tokens of shape (pictures, rows, columns, features) for square 8-bit pictures."""
        side = pictures.shape[-1] // PATCH
        if side not in self.positions:
            resampled = resample_abs_pos_embed(self.learnt_positions, [side, side])
            self.positions[side] = resampled.to(device(), fast_dtype())
        images = normalise(torch.tensor(pictures, device=device())[:, None] / 255).to(fast_dtype())
        patches = self.vit.patch_embed(images).flatten(1, 2)
        x, taps = torch.cat([self.vit.cls_token.expand(len(images), -1, -1), patches], 1) + self.positions[side], []
        for number, block in enumerate(self.vit.blocks, start=1):
            x = block(x)
            if number in BLOCKS:
                taps.append(F.layer_norm(x[:, 1:].float(), (WIDTH,)).div_(STEP).round_().clamp_(-127, 127).char())
        return torch.cat(taps, 2).unflatten(1, (side, side)).cpu().numpy()


token_encoder = cache(TokenEncoder)


def mask_size(size: int) -> int:
    return size // PATCH * UPSCALE


def _convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, size, stride, dilation * (size // 2), dilation, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class MaskHead(nn.Module):
    """Tokens say what is where; the picture, at the mask's own size, says where exactly the edge runs."""

    def __init__(self, width: int = 96) -> None:
        super().__init__()
        self.reduce = _convolution(WIDTH * len(BLOCKS), width, 1)
        self.place = nn.Conv2d(3, width, 1)
        self.context = nn.ModuleList(_convolution(width, width, dilation=d) for d in (1, 2, 4))
        self.scene = nn.Linear(width, width)
        self.enlarge = nn.Sequential(nn.Dropout2d(0.1), nn.Conv2d(width, 16 * UPSCALE**2, 1), nn.PixelShuffle(UPSCALE))
        self.detail = nn.Conv2d(1, 16, 5, padding=2)
        self.edge = nn.Sequential(nn.ReLU(), _convolution(16, 16), nn.Conv2d(16, 1, 3, padding=1))
        nn.init.constant_(self.edge[-1].bias, -2)  # type: ignore[arg-type]

    def forward(self, tokens: Tensor, pictures: Tensor) -> Tensor:
        x = self.reduce(tokens.permute(0, 3, 1, 2))
        ticks = torch.linspace(-1, 1, x.shape[-1], device=x.device)
        down, across = torch.meshgrid(ticks, ticks.abs(), indexing="ij")
        x = x + self.place(torch.stack([down, across, down.hypot(across)])[None])
        x = x + self.scene(x.mean((2, 3)))[..., None, None]
        for block in self.context:
            x = x + block(x)
        grey = pictures[:, None].float()
        grey = (grey - grey.mean((2, 3), keepdim=True)) / (grey.std((2, 3), keepdim=True) + 5)
        return self.edge(self.enlarge(x) + self.detail(grey))[:, 0].float()

    @staticmethod
    def loss(logits: Tensor, masks: Tensor) -> Tensor:
        chances = logits.sigmoid()
        dice = 2 * (chances * masks).sum((1, 2)) / ((chances + masks).sum((1, 2)) + 1)
        # Dice on a normal scan would drive every chance to zero, and a faint nodule's with them.
        return 2 * F.binary_cross_entropy_with_logits(logits, masks) + ((1 - dice) * (masks.amax((1, 2)) > 0)).mean()


def head_inputs(tokens: np.ndarray, pictures: np.ndarray) -> tuple[Tensor, Tensor]:
    """A mask head's inputs, from tokens and from 8-bit pictures at the mask's size."""
    return torch.tensor(tokens, device=device()).to(fast_dtype()), torch.tensor(pictures, device=device())
