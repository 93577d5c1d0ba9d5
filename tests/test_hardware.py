"""The choice of device, the places of jobs, and training steps that a GPU replays."""

import os
import sys
import time

import pytest
import torch
from conftest import table_of
from torch.utils._python_dispatch import TorchDispatchMode

from sonolex.errors import InputError
from sonolex.study import hardware, workers
from sonolex.study.birads_net.models import BiradsNet
from sonolex.study.carrilero.models import ATTENTION, BASELINES
from sonolex.study.networks.architecture import Network
from sonolex.study.networks.targets import encode
from sonolex.study.replay import Replayed

GIB = 2**30
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


@pytest.fixture
def choose():
    return hardware.device.__wrapped__  # without its cache


def test_a_named_device_is_used_or_refused_with_the_cause(choose, monkeypatch):
    monkeypatch.setenv(hardware.SETTING, "cpu")
    assert choose().type == "cpu"
    monkeypatch.setenv(hardware.SETTING, "gpu")
    with pytest.raises(InputError, match="Use cpu, cuda, mps"):
        choose()
    monkeypatch.setenv(hardware.SETTING, "mps" if torch.cuda.is_available() else "cuda")
    with pytest.raises(InputError, match="cannot be used: .+"):
        choose()


def test_a_gpu_that_runs_no_kernel_is_passed_over(choose, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(hardware, "_fault", lambda kind: "no kernel image is available")
    assert choose().type == "cpu" and "no kernel image" in capsys.readouterr().err


def test_a_gpu_gets_as_many_jobs_as_its_memory_holds(monkeypatch):
    monkeypatch.setattr(workers, "gpu_memory", lambda: {"0": 4 * GIB, "2": 16 * GIB, "5": 80 * GIB})
    for precision, counts in ((torch.bfloat16, [1, 2, 3]), (torch.float32, [1, 1, 3])):
        monkeypatch.setattr(workers, "fast_dtype", lambda precision=precision: precision)
        assert list(workers.places(None).values()) == counts
    assert workers.places(4) == {"0": 2, "2": 1, "5": 1}


@pytest.mark.slow
def test_each_worker_sees_only_its_own_gpu(monkeypatch):
    monkeypatch.setattr(workers, "gpu_memory", lambda: {"0": GIB, "3": GIB})
    with workers.Workers(None) as pool:
        asked = [pool.submit(lambda: (os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"])) for _ in range(6)]
        assert sorted(gpu for _, gpu in {future.result() for future in asked}) == ["0", "3"]


@pytest.mark.slow
def test_a_worker_that_has_grown_is_replaced_without_a_warning(recwarn):
    def grow():
        time.sleep(1.1)  # loky looks at a worker's memory once a second
        sys.kept = b"x" * (GIB // 2)
        return os.getpid()

    with workers.Workers(1) as pool:
        first, grown, last = (
            future.result() for future in [pool.submit(work) for work in (os.getpid, grow, os.getpid)]
        )
    assert first == grown != last and not any("worker stopped" in str(warning.message) for warning in recwarn)


class HostTraffic(TorchDispatchMode):
    """Notes the operations that on a GPU would wait for the host, or copy from it."""

    found = ()

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if any(name in str(operation) for name in ("_local_scalar_dense", "nonzero", "lift_fresh", "masked_select")):
            self.found += (str(operation),)
        return operation(*arguments, **options or {})


@pytest.mark.parametrize("model", [ATTENTION, BASELINES["residual-attention"], BiradsNet()])
def test_a_step_of_the_papers_models_can_be_recorded(model):
    net, crops, targets = Network(model), torch.rand(2, 1, 66, 66), encode(table_of({}, {}))
    with HostTraffic() as traffic:
        net.loss(net(crops), targets).backward()
    assert traffic.found == ()


@needs_gpu
@pytest.mark.parametrize("waits", [False, True])
def test_replayed_steps_learn_as_plain_ones_do(waits):
    def train(wrap):
        torch.manual_seed(0)
        net = torch.nn.Linear(4, 1).cuda()
        optimiser = torch.optim.AdamW(net.parameters(), 0.1, fused=True, capturable=True)

        def step(x):
            optimiser.zero_grad()
            loss = (net(x) - (x.sum().item() if waits else x.sum())).square().mean()
            loss.backward()
            optimiser.step()
            return loss.detach()

        take_step = wrap(step)
        return take_step, [take_step(x).item() for x in torch.randn(8, 3, 4, device="cuda")]

    replayed, losses = train(Replayed)
    assert losses == pytest.approx(train(lambda step: step)[1], rel=1e-4) and (replayed.graph is None) == waits
