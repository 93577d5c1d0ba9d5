"""A segmentation and a structured report for each described DICOM file. They join its study, and carry its patient."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import UltrasoundImageStorage, generate_uid

from sonolex.description.codes import DCM, SCHEME, SCT, category_codes, descriptor_codes
from sonolex.description.nodule import Nodule
from sonolex.description.result import Description
from sonolex.description.scan_files import ScanFiles
from sonolex.errors import InputError
from sonolex.lexicon import DISCLAIMER
from sonolex.scans.dicom import frame_count, open_dicom
from sonolex.scans.reading import is_dicom

NAME, VERSION = "Sonolex", version("sonolex")
SERIES_NUMBERS = {"segmentation": 9001, "report": 9002}  # after the scanner's own
IDENTIFIERS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
REFERENCES = ("SourceImageSequence", "ReferencedInstanceSequence")
OF_CLIPS, PIXELS = ("NumberOfFrames", "FrameOfReferenceUID"), 0x7FE00000
# The standard asks for these even if empty, and anonymisers remove them all the same.
MAY_BE_EMPTY = ["PatientID", "PatientName", "PatientBirthDate", "PatientSex"]
MAY_BE_EMPTY += ["AccessionNumber", "StudyID", "StudyDate", "StudyTime"]


def _source(path: Path) -> Dataset:
    if not is_dicom(path):
        raise InputError(f"{path}: it is no DICOM file, so there is no study for --dicom to join")
    source = open_dicom(path)
    if missing := [name for name in IDENTIFIERS if not source.get(name)]:
        raise InputError(f"{path}: its header has no {missing[0]}, so --dicom cannot refer to it")
    for name in MAY_BE_EMPTY:
        source.setdefault(name, "")
    source.Modality = source.get("Modality") or "US"
    if source.get("PatientIdentityRemoved") == "YES" and not source.get("DeidentificationMethodCodeSequence"):
        source.DeidentificationMethod = source.get("DeidentificationMethod") or "Not stated in the source image"
    source.decode()  # from its own character set, for the outputs are in UTF-8
    return source


def _frame(source: Dataset) -> list[int] | None:
    """Of a clip, the number of the one that was read."""
    return [frame_count(source) // 2 + 1] if frame_count(source) > 1 else None


def _as_a_still(source: Dataset) -> Dataset:
    """highdicom segments no clip whose frames have no place in space."""
    still = Dataset()
    still.update({item.tag: item for item in source[:PIXELS] if item.keyword not in OF_CLIPS})
    still.add_new("SOPClassUID", "UI", UltrasoundImageStorage)
    still.file_meta = source.file_meta
    return still


def _segmentation(source: Dataset, description: Description, tracking: list[str], **common: Any) -> Dataset:
    segments = [
        hd.seg.SegmentDescription(
            segment_number=number,
            segment_label=f"Nodule {number}",
            segmented_property_category=SCT.MorphologicallyAbnormalStructure,
            segmented_property_type=SCT.Mass,
            algorithm_type="AUTOMATIC",
            algorithm_identification=hd.AlgorithmIdentificationSequence(NAME, DCM.ArtificialIntelligence, VERSION),
            tracking_uid=uid,
            tracking_id=f"Nodule {number}",
            anatomic_regions=[SCT.Breast],
        )
        for number, uid in enumerate(tracking, start=1)
    ]
    options = {"content_label": "RESEARCH", "device_serial_number": "none", **common}
    segmentation = hd.seg.Segmentation([_as_a_still(source)], description.labels(), "BINARY", segments, **options)
    for references in [item.value for item in segmentation.iterall() if item.keyword in REFERENCES]:
        for reference in references:
            reference.ReferencedSOPClassUID = source.SOPClassUID
    for frame in segmentation.PerFrameFunctionalGroupsSequence if _frame(source) else ():
        frame.DerivationImageSequence[0].SourceImageSequence[0].ReferencedFrameNumber = _frame(source)
    segmentation.setdefault("PatientOrientation", source.get("PatientOrientation") or "")
    return segmentation


def _comment(text: str) -> sr.TextContentItem:
    return sr.TextContentItem(DCM.Comment, text, "CONTAINS")


def _findings(source: Dataset, nodule: Nodule, identifier: sr.TrackingIdentifier) -> Any:
    coded = [descriptor_codes(name, value) for name, value in nodule.descriptors.items() if value]
    coded += category_codes(nodule.category) if nodule.category else []
    sizes = zip((SCT.Width, DCM.Height), nodule.size_mm or (), strict=False)
    numbers = [sr.Measurement(name, size, codes.UCUM.Millimeter) for name, size in sizes]
    for name, share in ((DCM.ProbabilityOfCancer, nodule.p_malignant), (DCM.CertaintyOfFinding, nodule.confidence)):
        numbers += [] if share is None else [sr.Measurement(name, round(100 * share, 2), codes.UCUM.Percent)]
    image = sr.SourceImageForRegion.from_source_image(source, _frame(source))
    closed = np.array([*nodule.outline, nodule.outline[0]]) + 0.5  # the middles of its pixels
    group = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        identifier,
        referenced_region=sr.ImageRegion("POLYLINE", closed, image),
        finding_type=SCT.Mass,
        finding_sites=[sr.FindingSite(SCT.Breast)],
        measurements=numbers,
        qualitative_evaluations=[sr.QualitativeEvaluation(*pair) for pair in coded],
    )
    group[0].ContentSequence.append(_comment(nodule.text))
    return group


def _report(source: Dataset, description: Description, tracking: list[str], **common: Any) -> Dataset:
    """A measurement report (TID 1500), with a group for each nodule and one for the whole scan."""
    groups = [
        _findings(source, nodule, sr.TrackingIdentifier(uid, f"Nodule {number}"))
        for number, (nodule, uid) in enumerate(zip(description.nodules, tracking, strict=True), start=1)
    ]
    whole = sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(generate_uid(), "Scan"),
        source_images=[sr.SourceImageForMeasurementGroup.from_source_image(source)],
    )
    whole[0].ContentSequence.append(_comment(f"{description.note} {DISCLAIMER}".strip()))
    machine = sr.DeviceObserverIdentifyingAttributes(generate_uid(entropy_srcs=[NAME, VERSION]), name=NAME)
    context = sr.ObservationContext(observer_device_context=sr.ObserverContext(DCM.Device, machine))
    content = sr.MeasurementReport(context, SCT.UltrasonographyOfBreast, [*groups, whole])
    schemes = [hd.coding_schemes.CodingSchemeIdentificationItem(SCHEME, name=f"Terms of {NAME}")]
    return sr.ComprehensiveSR([source], content[0], is_complete=True, coding_schemes=schemes, **common)


class DicomFiles(ScanFiles):
    """One run's segmentations of a study are one series, and its reports another."""

    def __init__(self, folder: Path, named: Sequence[Path]) -> None:
        super().__init__(folder, named)
        self.series = defaultdict[tuple[str, str], str](generate_uid)
        self.instances = Counter[tuple[str, str]]()

    def _header(self, source: Dataset, kind: str) -> dict[str, Any]:
        self.instances[series := (source.StudyInstanceUID, kind)] += 1
        return {
            "series_instance_uid": self.series[series],
            "series_number": SERIES_NUMBERS[kind],
            "series_description": f"{NAME} {kind}: automatic, for research only",
            "sop_instance_uid": generate_uid(),
            "instance_number": self.instances[series],
            "manufacturer": NAME,
            "manufacturer_model_name": NAME,
            "software_versions": VERSION,
            "specific_character_set": "ISO_IR 192",
        }

    def add(self, description: Description) -> None:
        tracking: list[str] = [generate_uid() for _ in description.nodules]  # links each segment to its findings
        with warnings.catch_warnings(action="ignore"):  # they quote header fields
            source = _source(Path(description.image))
            try:
                report = _report(source, description, tracking, **self._header(source, "report"))
                outlines = None
                if tracking:
                    outlines = _segmentation(source, description, tracking, **self._header(source, "segmentation"))
            except (AttributeError, TypeError, ValueError) as error:
                raise InputError(f"{description.image}: its header does not allow --dicom ({error})") from None
            self.write(description, {".sr.dcm": report.save_as, ".seg.dcm": outlines.save_as if outlines else None})

    def is_of(self, file: Path, description: Description) -> bool:
        if not is_dicom(file) or (earlier := open_dicom(file)).get("Manufacturer") != NAME:
            return False
        referred = {item.value for item in earlier.iterall() if item.keyword == "ReferencedSOPInstanceUID"}
        return open_dicom(Path(description.image)).SOPInstanceUID in referred
