"""Record a training step on an NVIDIA GPU once, and replay it.

Launching a step's thousands of kernels takes Python longer than the GPU needs to run them. A CUDA graph launches
them all at once. It needs no compiler, and is recorded in a fraction of a second.
"""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

PLAIN_STEPS = 2  # the first makes the optimiser's state and the libraries' plans, and the second is watched


class Replayed:
    """Runs `step`, whose arguments are tensors of fixed shapes. One that waits for the host is never recorded."""

    def __init__(self, step: Callable[..., Tensor]) -> None:
        self.step, self.calls, self.waits = step, 0, False
        self.graph: torch.cuda.CUDAGraph | None = None
        self.stream = torch.cuda.Stream()

    def _watched(self, *arguments: Any) -> Tensor:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                loss = self.step(*arguments)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        self.stream.synchronize()
        self.waits = any("called a synchronizing" in str(warning.message) for warning in caught)
        return loss

    def _record(self, *arguments: Any) -> torch.cuda.CUDAGraph:
        self.arguments, graph = tree_map(torch.clone, arguments), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self.stream):
            self.loss = self.step(*self.arguments)
        return graph

    def __call__(self, *arguments: Any) -> Tensor:
        self.calls += 1
        if self.calls <= PLAIN_STEPS:
            return self._watched(*arguments)
        if self.waits:
            return self.step(*arguments)
        self.graph = self.graph or self._record(*arguments)
        for recorded, given in zip(tree_leaves(self.arguments), tree_leaves(arguments), strict=True):
            recorded.copy_(given)
        self.graph.replay()
        return self.loss
