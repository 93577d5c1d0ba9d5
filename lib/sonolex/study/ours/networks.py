"""Our model's networks in PyTorch, from which they are trained and exported: the encoder and the mask head."""

from functools import cache

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sonolex.model.encoder import BLOCKS, REPOSITORY, UPSCALE, encoder_file, encoder_weights
from sonolex.study.hardware import device, fast_dtype
from sonolex.study.networks.weights import as_tensors, load_strictly, normalise

WIDTH = 384
STEP = 1 / 12  # tokens are normalised and held as int8 in these steps, a quarter of the memory


class TokenEncoder(nn.Module):
    """The first blocks of DINOv2-S, from square 8-bit pictures of any size to their tokens."""

    def __init__(self) -> None:
        super().__init__()
        vit = timm.create_model(REPOSITORY.removeprefix("timm/"), weight_init="skip")
        self.mean, self.std, self.learnt_grid = (
            vit.pretrained_cfg["mean"],
            vit.pretrained_cfg["std"],
            vit.patch_embed.grid_size,
        )
        self.cls_token, self.pos_embed, self.patch_embed = vit.cls_token, vit.pos_embed, vit.patch_embed
        self.blocks = vit.blocks[: max(BLOCKS)]

    def forward(self, pictures: Tensor) -> Tensor:
        patches = self.patch_embed.proj(normalise(pictures[:, None] / 255, self.mean, self.std).to(self.cls_token))
        grid, learnt = patches.shape[2:], self.pos_embed[:, 1:].mT.unflatten(2, self.learnt_grid)
        positions = F.interpolate(learnt.float(), grid, mode="bicubic", antialias=True).to(patches)
        first = (self.cls_token + self.pos_embed[:, :1]).expand(patches.shape[0], -1, -1)
        x, taps = torch.cat([first, (patches + positions).flatten(2).mT], 1), []
        for number, block in enumerate(self.blocks, start=1):
            x = block(x)
            if number in BLOCKS:
                tap = F.layer_norm(x[:, 1:].float(), (WIDTH,)) / STEP
                taps.append(tap.round().clamp(-127, 127).char())
        return torch.cat(taps, 2).unflatten(1, grid)


@cache
def pretrained_encoder(precision: torch.dtype) -> TokenEncoder:
    encoder, file = TokenEncoder(), encoder_file()
    load_strictly(encoder, as_tensors(encoder_weights(file)), file)
    for block in encoder.blocks:
        # In bfloat16 on the CPU, two plain products are twice as fast as the fused kernel.
        block.attn.fused_attn = device().type == "cuda" or fast_dtype() == torch.float32
    return encoder.to(device(), precision).requires_grad_(False).eval()


@torch.no_grad()
def frozen_tokens(pictures: np.ndarray) -> np.ndarray:
    """On the fastest device and in its precision, for there are many."""
    return pretrained_encoder(fast_dtype())(torch.tensor(pictures, device=device())).cpu().numpy()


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
        ticks = torch.arange(x.shape[-1], device=x.device)
        ticks = 2 * ticks / ticks[-1] - 1  # linspace would fix the size in an exported graph
        down, across = torch.meshgrid(ticks, ticks.abs(), indexing="ij")
        x = x + self.place(torch.stack([down, across, (down**2 + across**2).sqrt()])[None])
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
