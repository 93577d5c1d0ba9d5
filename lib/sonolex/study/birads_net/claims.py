"""What Zhang, Vakanski and Xian claim, from the accuracies in their Tables III and IV."""

from functools import partial

from sonolex.study.birads_net.models import fair_variants
from sonolex.study.evaluation.verdicts import Claim, Level
from sonolex.study.profile import Profile

# The claim, the better and the worse variant, and the paper's gain.
_CLAIMS = [
    ("Multitask learning helps", "", "-single-branch", "+0.025"),
    ("Augmentation helps", "", "-no-augmentation", "+0.021"),
    ("Pretraining helps", "-no-augmentation", "-no-pretraining", "+0.040"),
    ("Three channels help", "-no-pretraining", "-single-channel", "+0.011"),
    ("Square cropping helps", "-single-channel", "-no-cropping", "+0.018"),
    ("VGG16 beats ResNet-50", "", "-resnet", "+0.006"),
    ("VGG16 beats EfficientNet-B0", "", "-efficientnet", "+0.033"),
]
STATED_ACCURACY = 0.8
_ACCURACIES = {"shape": 0.816, "orientation": 0.872, "margin": 0.873, "echogenicity": 0.825, "posterior": 0.830}


def _unfair(variant: str, profile: Profile) -> str:
    if variant not in fair_variants(profile):
        return "a random encoder must be trained whole"
    if variant == "birads-net-single-branch" and not profile.birads_net.encoder_learning_rate:
        return "tasks share no trained features"
    return ""


def birads_net_claims(profile: Profile) -> list[Claim]:
    claim = partial(Claim, paper="BI-RADS-Net", protocol="five-fold")
    gains = [
        claim(
            text=text,
            better=f"birads-net{better}",
            worse=f"birads-net{worse}",
            metric="accuracy",
            published=gain,
            unfair=_unfair(f"birads-net{worse}", profile),
        )
        for text, better, worse, gain in _CLAIMS
    ]
    levels = [
        claim(
            text=f"Accuracy for {name} {words}",
            better="birads-net",
            worse=bar,
            metric=f"{name} accuracy",
            published=gain,
        )
        for name, accuracy in _ACCURACIES.items()
        for words, bar, gain in (
            (f"exceeds {STATED_ACCURACY:.0%}", Level(STATED_ACCURACY), f"{accuracy - STATED_ACCURACY:+.3f}"),
            ("beats the commonest value", Level(f"{name} majority"), "not tested"),
        )
    ]
    return gains + levels
