"""The one training loop."""

import math
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from sonolex.study.hardware import autocast, device
from sonolex.study.profile import Schedule
from sonolex.study.replay import Replayed

# From positions in the cohort, and whether they are for training, to the network's inputs and its targets.
Batches = Callable[[Tensor, bool], tuple[tuple[Tensor, ...], Any]]
EVALUATION_BATCH = 32


class Optimiser:
    """AdamW, with one rate for the encoder and one for the rest."""

    def __init__(self, net: nn.Module, encoder: nn.Module, schedule: Schedule) -> None:
        self.rates, deep = (schedule.learning_rate, schedule.encoder_learning_rate), set(encoder.parameters())
        trained = [p for p in net.parameters() if p.requires_grad]
        groups = [
            # A recorded step reads its rate from the device.
            {"params": [p for p in trained if (p in deep) == is_deep], "lr": torch.zeros((), device=device())}
            for is_deep in (False, True)
        ]
        self.adam = torch.optim.AdamW(
            groups, weight_decay=schedule.weight_decay, fused=True, capturable=device().type == "cuda"
        )

    def scale_rates(self, factor: float) -> None:
        for group, rate in zip(self.adam.param_groups, self.rates, strict=True):
            group["lr"].fill_(rate * factor)

    def descend(self, loss: Tensor) -> Tensor:
        self.adam.zero_grad()
        loss.backward()
        self.adam.step()
        return loss.detach()


def _loss(net: Any, inputs: tuple[Tensor, ...], targets: Any) -> Tensor:
    with autocast():
        outputs = net(*inputs)
    return net.loss(outputs, targets)


@torch.no_grad()
def _validation_loss(net: nn.Module, batches: Batches, validation: Tensor) -> float:
    parts = [len(index) * _loss(net.eval(), *batches(index, False)) for index in validation.split(EVALUATION_BATCH)]
    return float(sum(parts)) / len(validation)


def fit(net: nn.Module, batches: Batches, train: Tensor, validation: Tensor, schedule: Schedule) -> pd.DataFrame:
    """Train `net`, which has a `loss`, and leave it at its best validation epoch. Returns the learning curve."""
    tuned = schedule.encoder_learning_rate > 0
    encoder = getattr(net, "encoder", nn.Identity()).requires_grad_(tuned)
    optimiser = Optimiser(net, encoder, schedule)

    def plain_step(inputs: tuple[Tensor, ...], targets: Any) -> Tensor:
        return optimiser.descend(_loss(net, inputs, targets))

    take_step = Replayed(plain_step) if device().type == "cuda" else plain_step
    size = min(schedule.batch, max(len(train), 2))
    steps = math.ceil(len(train) / size)
    history, best, best_epoch, state, reduced = [], math.inf, 0, None, False
    for epoch in range(schedule.epochs):
        net.train()
        encoder.train(tuned)
        # The last batch is filled from the first, so that all have one shape.
        order = train[torch.randperm(len(train))].repeat(2)[: steps * size]
        total = torch.zeros((), device=device())
        for step, index in enumerate(order.split(size), start=epoch * steps):
            cosine = min((step + 1) / steps, 0.5 + 0.5 * math.cos(math.pi * step / (steps * schedule.epochs)))
            optimiser.scale_rates((0.1 if reduced else 1) if schedule.reduce_after else cosine)
            total += take_step(*batches(index, True))
        score = _validation_loss(net, batches, validation)
        history.append({"epoch": epoch + 1, "training": float(total) / steps, "validation": score})
        if score < best:
            best, best_epoch, state = score, epoch, deepcopy(net.state_dict())
        reduced |= epoch - best_epoch >= (schedule.reduce_after or math.inf)
        if epoch - best_epoch >= (schedule.stop_after or math.inf):
            break
    if state is None:
        raise FloatingPointError("The validation loss was never finite. Lower the learning rate.")
    net.load_state_dict(state)
    return pd.DataFrame(history)
