"""Train the papers' models with the most telling jobs first, so that a run that is cut short has something to show."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from sonolex.errors import NotRun
from sonolex.study.birads_net.claims import birads_net_claims
from sonolex.study.birads_net.models import fair_variants
from sonolex.study.carrilero.claims import carrilero_claims
from sonolex.study.carrilero.detection import train_detector, yolo_boxes
from sonolex.study.carrilero.models import ATTENTION, BASELINES
from sonolex.study.cohort.splits import Split
from sonolex.study.networks.architecture import Architecture
from sonolex.study.networks.experiments import PROTOCOLS, Queue, usable_splits
from sonolex.study.run import Run

STEPS = MAIN, CLAIMS, YOLO_CLAIM, OTHERS, REPEATS = (
    "both papers' models under five-fold",
    "the papers' claims",
    "the claim for YOLO",
    "the other models and protocols",
    "the repeats",
)


class Task(NamedTuple):
    name: str
    model: Architecture
    split: Split


def _tasks(run: Run, notebooks: Collection[str]) -> list[Task]:
    trained: dict[str, tuple[Mapping[str, Architecture], Collection[str]]] = {
        "03_attention_model": ({"attention": ATTENTION}, PROTOCOLS),
        "04_baselines": (BASELINES, PROTOCOLS),
        "05_birads_net": (fair_variants(run.profile), ("five-fold",)),
    }
    return [
        Task(name, model, split)
        for notebook, (models, protocols) in trained.items()
        if notebook in notebooks
        for name, model in models.items()
        for split in usable_splits(run, protocols)
    ]


def steps(run: Run, notebooks: Collection[str]) -> dict[str, list[Task]]:
    """What these notebooks would train, in the order of STEPS. Within a step, one model follows another."""
    claims = [
        claim for made in (carrilero_claims, birads_net_claims) for claim in made(run.profile) if not claim.unfair
    ]
    claimed = {(name, claim.protocol) for claim in claims for name in (claim.better, claim.worse)}

    def step_of(task: Task) -> str:
        if task.split.repeat:
            return REPEATS
        if task.name in ("attention", "birads-net") and task.split.protocol == "five-fold":
            return MAIN
        if (task.name, task.split.protocol) in claimed:
            return YOLO_CLAIM if task.split.protocol == "test" else CLAIMS
        return OTHERS

    tasks = _tasks(run, notebooks)
    return {step: [task for task in tasks if step_of(task) == step] for step in STEPS}


def train_in_order(run: Run, notebooks: Collection[str]) -> None:
    """The notebooks then find their jobs done."""
    for step, tasks in steps(run, notebooks).items():
        print(f"  training {step}", flush=True)
        detections = None
        if any(task.split.protocol == "test" for task in tasks):
            with suppress(NotRun):  # notebook 02 gives the reason
                train_detector(run)
            detections = yolo_boxes(run)
        queue = Queue(run)
        for task in tasks:
            queue.add(task.name, task.model, [task.split], detections)
        queue.carry_out()
