"""What Zhang, Vakanski and Xian claim, from the gains in accuracy in their Tables III and IV."""

from sonolex.study.evaluation.verdicts import Claim
from sonolex.study.profile import Profile

_RANDOM = "a random encoder that is never trained"
# The claim, the better and the worse variant, the paper's gain, and why frozen encoders cannot test it.
_CLAIMS = [
    ("Multitask learning helps", "", "-single-branch", "+0.025", "tasks share no trained features"),
    ("Augmentation helps", "", "-no-augmentation", "+0.021", ""),
    ("Pretraining helps", "-no-augmentation", "-no-pretraining", "+0.040", _RANDOM),
    ("Three channels help", "-no-pretraining", "-single-channel", "+0.011", _RANDOM),
    ("Square cropping helps", "-single-channel", "-no-cropping", "+0.018", _RANDOM),
    ("VGG16 beats ResNet-50", "", "-resnet", "+0.006", ""),
    ("VGG16 beats EfficientNet-B0", "", "-efficientnet", "+0.033", ""),
]


def birads_net_claims(profile: Profile) -> list[Claim]:
    frozen = not profile.birads_net.encoder_learning_rate
    return [
        Claim(
            paper="BI-RADS-Net",
            text=text,
            better=f"birads-net{better}",
            worse=f"birads-net{worse}",
            metric="accuracy",
            protocol="five-fold",
            published=gain,
            unfair=caveat if frozen else "",
        )
        for text, better, worse, gain, caveat in _CLAIMS
    ]
