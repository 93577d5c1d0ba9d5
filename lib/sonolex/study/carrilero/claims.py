"""What Carrilero-Mardones et al. claim."""

from functools import partial

from sonolex.study.evaluation.verdicts import Claim
from sonolex.study.profile import Profile

NO_COST = 0.03  # the most that may be lost for "costs no accuracy" or "is as good" to hold


def carrilero_claims(profile: Profile) -> list[Claim]:
    claim = partial(Claim, paper="Carrilero", better="attention", metric="mean kappa", protocol="cv")
    beats = partial(claim, published="+0.03 over the second best in cv")
    masks = "" if profile.first_paper.trains_whole_encoder else "only the last soft mask is trained"
    plain = ("vgg16", "vgg19", "resnet", "densenet", "mobilenet", "rad-densenet")
    return [
        *(beats(text=f"Attention beats {name}", worse=name) for name in plain),
        beats(text="Attention beats residual attention", worse="residual-attention", unfair=masks),
        claim(text="Attention beats the mean of the same grid", worse="attention-mean-pooled", published="not tested"),
        claim(text="YOLO's cropping helps", worse="attention-no-yolo", protocol="test", published="+0.09 on test"),
        claim(
            text="The regression does better outside the network",
            worse="attention-regression-inside",
            metric="category kappa",
            published="no figure",
        ),
        claim(text="VGG16 is as good as VGG19", worse="attention-vgg19", published="very small", margin=NO_COST),
        claim(
            text="Descriptors cost no accuracy",
            worse="attention-malignancy-only",
            metric="accuracy",
            published="not available",
            margin=NO_COST,
        ),
    ]
