"""The lexicon in the codes of DICOM's breast imaging report (PS3.16). What has none there gets one of Sonolex's."""

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from sonolex.files import digest
from sonolex.lexicon import CATEGORIES

SCHEME = "99SONOLEX"
DCM, SCT = codes.DCM, codes.SCT
_NAMES = {
    "shape": SCT.ShapeFinding,
    "margin": DCM.Margins,
    "orientation": DCM.Orientation,
    "echogenicity": DCM.EchoPattern,
    "posterior": DCM.PosteriorAcousticFeatures,
    "halo": DCM.EchogenicHalo,
}
_VALUES = {
    "shape": {"oval": SCT.OvoidShapeOval, "round": SCT.RoundShape, "irregular": SCT.Irregular},
    "margin": {
        "circumscribed": SCT.CircumscribedLesion,
        "indistinct": SCT.IndistinctLesion,
        "angular": DCM.AngularMargins,
        "microlobulated": SCT.MicrolobulatedLesion,
        "spiculated": SCT.SpiculatedLesion,
    },
    "orientation": {"parallel": DCM.Parallel, "not parallel": DCM.NotParallel},
    "echogenicity": {
        "anechoic": DCM.Anechoic,
        "hypoechoic": DCM.Hypoechoic,
        "isoechoic": DCM.Isoechoic,
        "hyperechoic": DCM.Hyperechoic,
        "heterogeneous": Code("RID6060", "RADLEX", "Heterogeneous"),
        "complex": DCM.Complex,
    },
    "posterior": {
        "none": DCM.NoPosteriorAcousticFeatures,
        "enhancement": DCM.PosteriorEnhancement,
        "shadowing": DCM.PosteriorShadowing,
        "combined": DCM.CombinedPosteriorEnhancementAndShadowing,
    },
    "halo": {"absent": SCT.Absent, "present": SCT.Present},
}
_ASSESSMENTS = {  # SNOMED does not divide category 4
    "2": Code("397141009", "SCT", "2 - Benign"),
    "3": Code("397143007", "SCT", "3 - Probably benign"),
    "4": Code("397144001", "SCT", "4 - Suspicious"),
    "5": Code("397145000", "SCT", "5 - Highly suggestive of malignancy"),
}


def _own(meaning: str, *within: str) -> Code:
    return Code(digest(meaning, *within)[:16], SCHEME, meaning[:64])


def descriptor_codes(name: str, value: str) -> tuple[Code, Code]:
    return _NAMES.get(name) or _own(name), _VALUES.get(name, {}).get(value) or _own(value, name)


def category_codes(category: str) -> list[tuple[Code, Code]]:
    coded = [(DCM.AssessmentCategory, _ASSESSMENTS[category[0]])]
    if category not in _ASSESSMENTS:
        coded.append((_own("Subdivision of category 4"), _own(f"{category} - {CATEGORIES[category].assessment}")))
    return coded
