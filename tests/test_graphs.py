"""ONNX Runtime gives the answers of the PyTorch definitions."""

import numpy as np
import pytest
import torch

from sonolex.model.bundle import SHIPPED, WEIGHTS, read_arrays
from sonolex.model.encoder import encoder_file, encoder_weights, mask_size
from sonolex.model.runtime import GRAPHS, Graph, part
from sonolex.scans.framing import resize
from sonolex.study.cohort.phantoms import example_phantom
from sonolex.study.networks.weights import as_tensors, load_strictly
from sonolex.study.ours.graphs import ServedMaskHead, export_graphs
from sonolex.study.ours.networks import TokenEncoder


@pytest.fixture(scope="module", params=["shipped", pytest.param("exported", marks=pytest.mark.slow)])
def graphs(request, tmp_path_factory):
    if request.param == "shipped":
        return GRAPHS
    export_graphs(folder := tmp_path_factory.mktemp("graphs"))
    return folder


@torch.inference_mode()
def test_the_graphs_agree_with_pytorch_at_any_size(graphs):
    weights = {"encoder": encoder_weights(encoder_file()), "mask-head": part(read_arrays(SHIPPED / WEIGHTS), "finder")}
    nets = {"encoder": TokenEncoder().eval(), "mask-head": ServedMaskHead().eval()}
    for name, net in nets.items():
        load_strictly(net, as_tensors(weights[name]), name)
    encoder, head = (Graph(graphs / f"{name}.onnx", weights[name], name) for name in nets)
    for size, count in ((280, 1), (70, 3)):
        pictures, small = (
            np.stack([resize(example_phantom(), side, side)] * count) for side in (size, mask_size(size))
        )
        tokens = encoder(pictures)
        gaps = abs(tokens - nets["encoder"](torch.tensor(pictures)).numpy().astype(int))
        assert gaps.max() <= 1 and gaps.mean() < 1e-3, "run python -m sonolex.study.ours.graphs"
        np.testing.assert_allclose(
            head(tokens, small), nets["mask-head"](*map(torch.tensor, (tokens, small))), atol=1e-4
        )


def test_the_graphs_hold_no_weights_and_no_paths(graphs):
    for file in graphs.iterdir():
        assert file.stat().st_size < 2**17 and b".py" not in file.read_bytes()
