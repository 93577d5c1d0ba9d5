"""Run a network on ONNX Runtime. Its graph ships without weights, and takes them by their PyTorch names."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from sonolex.errors import InputError
from sonolex.threads import core_count

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or its import alone reports to Microsoft, and stores a device id

import onnxruntime  # noqa: E402

onnxruntime.disable_telemetry_events()  # for a process that had imported it already

GRAPHS = Path(__file__).with_name("graphs")
FATAL = 4

Weights = Mapping[str, np.ndarray]


class Graph:
    """`weights` must be exactly the network's own. `what` names them if they are not."""

    def __init__(self, file: Path, weights: Weights, what: object) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = core_count(), FATAL
        # Idle threads would spin on after a call, and take the cores from the next network.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in weights.values()]
            options.add_external_initializers(list(weights), values)
            self.session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"], enable_fallback=False)
        except Exception as error:  # its errors have no base class of their own
            raise InputError(f"The weights of {what} do not fit the network. {str(error)[-300:]}") from None
        self.inputs = [given.name for given in self.session.get_inputs()]

    def __call__(self, *arrays: np.ndarray) -> np.ndarray:
        return self.session.run(None, dict(zip(self.inputs, map(np.ascontiguousarray, arrays), strict=True)))[0]


def part(weights: Weights, name: str) -> dict[str, np.ndarray]:
    """One part's weights, under their names within it. Batch norm's counter only serves training."""
    own = {key.removeprefix(f"{name}."): array for key, array in weights.items() if key.startswith(f"{name}.")}
    return {key: array for key, array in own.items() if not key.endswith("num_batches_tracked")}
