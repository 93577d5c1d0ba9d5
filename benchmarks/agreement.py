"""The shipped model's answers on ONNX Runtime against those of its PyTorch definitions. Usage: agreement.py DATA"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from sonolex.description.assessment import assess
from sonolex.model.bundle import SHIPPED, read_bundle
from sonolex.model.encoder import encoder_file, encoder_weights
from sonolex.model.locator import Segmenter
from sonolex.model.pipeline import Pipeline
from sonolex.model.runtime import Weights, part
from sonolex.scans.reading import read_scan
from sonolex.study.networks.weights import as_tensors, load_strictly
from sonolex.study.ours.graphs import ServedMaskHead
from sonolex.study.ours.networks import TokenEncoder


def in_pytorch(net: nn.Module, weights: Weights) -> Any:
    load_strictly(net.eval(), as_tensors(weights), "the shipped model")
    return torch.inference_mode()(lambda *arrays: net(*map(torch.tensor, arrays)).numpy())


bundle = read_bundle(SHIPPED)
served = Pipeline.load(bundle, encoder_file())


encoder = in_pytorch(TokenEncoder(), encoder_weights(encoder_file()))


def defined_part(name: str) -> Segmenter:
    head = in_pytorch(ServedMaskHead(), part(bundle.weights, name))
    return replace(getattr(served.locator, name), encoder=encoder, head=head)


defined = replace(
    served, locator=replace(served.locator, finder=defined_part("finder"), outliner=defined_part("outliner"))
)

rows = []
for path in sorted(Path(sys.argv[1]).glob("breast/**/case???.png")):
    answers = [assess(model, read_scan(path)) for model in (served, defined)]
    ours, theirs = ([(n.category, n.descriptors) for n in answer.nodules] for answer in answers)
    boxes = [
        abs(np.subtract(a.box, b.box)).max() for a, b in zip(*(answer.nodules for answer in answers), strict=False)
    ]
    rows.append((ours == theirs, abs(answers[0].p_malignant - answers[1].p_malignant), max(boxes, default=0)))
same, probability, box = np.array(rows).T
print(f"{same.sum():.0f} of {len(same)} scans have the same nodules, descriptors and categories")
print(f"probabilities differ by {probability.mean():.5f} on average and {probability.max():.4f} at most")
print(f"boxes differ by at most {box.max():.0f} pixel(s)")
