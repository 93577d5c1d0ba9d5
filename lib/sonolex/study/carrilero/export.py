"""The first paper's models as the first `test` split trained them: as a network, and as a bundle."""

from pathlib import Path

from sonolex.errors import NotRun
from sonolex.lexicon import FINDINGS, LEXICON
from sonolex.model.bundle import WEIGHTS, read_arrays, save_bundle
from sonolex.study.carrilero.detection import best_boxes, detection_split, detector_job, detector_settings, yolo_boxes
from sonolex.study.carrilero.models import ATTENTION
from sonolex.study.carrilero.regression import fit_split
from sonolex.study.cohort.splits import why_no_split
from sonolex.study.cohort.table import unfound_probability
from sonolex.study.jobs import Job
from sonolex.study.networks.architecture import Network
from sonolex.study.networks.experiments import batch_source, training_job, usable_splits
from sonolex.study.networks.features import BatchSource
from sonolex.study.networks.training import KEPT, kept_source
from sonolex.study.networks.weights import as_tensors
from sonolex.study.run import Run


def attention_job(run: Run) -> Job:
    splits = [split for split in usable_splits(run, ["test"]) if split.name == KEPT]
    if not splits:
        raise NotRun(why_no_split(run.cohort, "The first paper's `test` protocol"))
    job = training_job(run, "attention", batch_source(run, ATTENTION), split=splits[0], detections=yolo_boxes(run))
    if not job.done:
        run.require("03_attention_model")
    return job


def _source(run: Run) -> BatchSource:
    return kept_source(batch_source(run, ATTENTION), attention_job(run).folder)


def trained_attention(run: Run) -> Network:
    net = _source(run).network()
    net.load_state_dict(net.state_dict() | as_tensors(read_arrays(attention_job(run).folder / WEIGHTS)))
    return net.eval()


def export_first_paper(run: Run) -> Path:
    """YOLO, the attention model and the regression. Returns the bundle's folder."""
    from sonolex.study.carrilero.pipeline import OWN_ENCODER, FirstPaperSettings  # it imports ultralytics

    jobs, split = {"detector": detector_job(run), "attention": attention_job(run)}, run.splits("test")[0]
    recipe = run.profile.first_paper
    labels = run.cohort.loc[split.scans("train")].dropna(subset="boxes")
    unfound = detection_split(run).scans("validation").difference(best_boxes(jobs["detector"]).query("sure").index)
    settings = FirstPaperSettings(
        model="first-paper",
        trained_on=run.trained_on(split.scans("train", "validation")),
        unfound=unfound_probability(run.cohort.loc[unfound]),
        lexicon=LEXICON,
        encoder=OWN_ENCODER if recipe.encoder_learning_rate or "vgg16" in run.profile.weights else "timm/vgg16.tv_in1k",
        detector=detector_settings(jobs["detector"]),
        crop_size=recipe.size,
        surround=dict(recipe.surround or {}),
        skipped_blocks=_source(run).skipped_blocks,
        learnt=[name for name in (*FINDINGS, "malignant") if labels[name].notna().any()],
        category=fit_split(run.cohort, split),
    )
    parts = {name: read_arrays(job.folder / WEIGHTS) for name, job in jobs.items()}
    if settings.encoder == OWN_ENCODER:
        parts["attention"] = {
            name: tensor.cpu().numpy() for name, tensor in trained_attention(run).state_dict().items()
        }
    weights = {f"{part}.{name}": array for part, own in parts.items() for name, array in own.items()}
    save_bundle(folder := run.outputs / "bundles/first-paper", settings, weights)
    return folder
