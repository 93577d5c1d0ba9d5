"""Export our model's networks as the ONNX graphs that `describe` runs. They hold no weights.

After changing `networks.py`, run `python -m sonolex.study.ours.graphs`.
"""

from pathlib import Path
from typing import Any

import onnx
import onnxscript.optimizer
import torch
from torch import Tensor, nn
from torch.export import Dim

from sonolex.model.encoder import BLOCKS, PATCH, UPSCALE
from sonolex.model.runtime import GRAPHS
from sonolex.study.ours.networks import WIDTH, MaskHead, TokenEncoder

OPSET = 20


class ServedMaskHead(MaskHead):
    def forward(self, tokens: Tensor, pictures: Tensor) -> Tensor:
        return super().forward(tokens.float(), pictures).sigmoid()


def _export(net: nn.Module, inputs: list[Tensor], shapes: list[dict[int, Any]]) -> Any:
    """The graph with its weights as further inputs, so that none is folded into another or into a constant."""
    program: Any = torch.onnx.export(
        net.eval(), tuple(inputs), dynamic_shapes=shapes, opset_version=OPSET, optimize=False, verbose=False
    )
    graph = program.model.graph
    for name in [name for name in net.state_dict() if name in graph.initializers]:
        weight = graph.initializers.pop(name)
        weight.const_value = None
        if weight.uses():
            graph.inputs.append(weight)
    onnxscript.optimizer.optimize(program.model)
    return program.model_proto


def _save(net: nn.Module, inputs: list[Tensor], shapes: list[dict[int, Any]], file: Path) -> None:
    """Save with the weights as external constants, which ONNX Runtime folds and packs once it is given them."""
    model = _export(net, inputs, shapes)
    graph, stored = model.graph, net.state_dict()
    for weight in graph.input[len(inputs) :]:
        constant = graph.initializer.add(name=weight.name, dims=stored[weight.name].shape)
        constant.data_type, constant.data_location = onnx.TensorProto.FLOAT, onnx.TensorProto.EXTERNAL
        constant.external_data.add(key="location", value="given-when-loading")
    del graph.input[len(inputs) :]
    for element in (graph, *graph.node, *graph.value_info, *graph.input, *graph.output, *graph.initializer):
        element.ClearField("metadata_props")  # stack traces with this machine's paths
    file.write_bytes(model.SerializeToString())


def export_graphs(folder: Path) -> None:
    batch, side = Dim("batch"), Dim("side", min=4, max=256)

    def squares(scale: int, *features: int) -> tuple[Tensor, dict[int, Any]]:
        length = side if scale == 1 else scale * side
        example = torch.zeros(2, 8 * scale, 8 * scale, *features, dtype=torch.int8 if features else torch.uint8)
        return example, {0: batch, 1: length, 2: length}

    networks = {
        "encoder": (TokenEncoder(), [squares(PATCH)]),
        "mask-head": (ServedMaskHead(), [squares(1, WIDTH * len(BLOCKS)), squares(UPSCALE)]),
    }
    for name, (net, inputs) in networks.items():
        _save(net, [example for example, _ in inputs], [shape for _, shape in inputs], folder / f"{name}.onnx")


if __name__ == "__main__":
    export_graphs(GRAPHS)
