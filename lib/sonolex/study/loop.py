"""The one training loop."""

import math
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from sonolex.study.hardware import device
from sonolex.study.profile import Schedule

# From positions in the cohort, and whether they are for training, to the network's inputs and its targets.
Batches = Callable[[Tensor, bool], tuple[tuple[Tensor, ...], Any]]
EVALUATION_BATCH = 32


def fit(
    net: Any, batches: Batches, train: Tensor, validation: Tensor, schedule: Schedule, precision: torch.autocast
) -> pd.DataFrame:
    """Train `net`, which has a `loss`, and leave it at its best validation epoch. Returns the learning curve."""
    encoder = getattr(net, "encoder", torch.nn.Identity()).requires_grad_(schedule.encoder_learning_rate > 0)
    shared = set(encoder.parameters())
    rates = [schedule.learning_rate, schedule.encoder_learning_rate]
    groups = [[p for p in net.parameters() if p.requires_grad and (p in shared) == deep] for deep in (False, True)]
    optimiser = torch.optim.AdamW([{"params": g} for g in groups], weight_decay=schedule.weight_decay, fused=True)

    def loss_of(inputs: tuple[Tensor, ...], targets: Any) -> Tensor:
        with precision:
            outputs = net(*inputs)
        return net.loss(outputs, targets)

    step_loss = torch.compile(loss_of) if device().type == "cuda" and shared else loss_of
    size = min(schedule.batch, max(len(train), 2))
    steps = math.ceil(len(train) / size)
    history, best, best_epoch, state, reduced = [], math.inf, 0, None, False
    for epoch in range(schedule.epochs):
        net.train()
        encoder.train(schedule.encoder_learning_rate > 0)
        # The last batch is filled from the first, so that all have one shape.
        order = train[torch.randperm(len(train))].repeat(2)[: steps * size]
        total = torch.zeros((), device=device())
        for step, index in enumerate(order.split(size), start=epoch * steps):
            cosine = min((step + 1) / steps, 0.5 + 0.5 * math.cos(math.pi * step / (steps * schedule.epochs)))
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = rate * ((0.1 if reduced else 1) if schedule.reduce_after else cosine)
            loss = step_loss(*batches(index, True))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total += loss.detach()
        net.eval()
        with torch.no_grad():
            parts = [len(index) * loss_of(*batches(index, False)) for index in validation.split(EVALUATION_BATCH)]
        score = float(sum(parts)) / len(validation)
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
