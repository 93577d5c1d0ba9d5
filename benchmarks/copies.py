"""Finding copies in BUSI, against SIFT and RANSAC over all pairs. Usage: copies.py DATA"""

import random
import sys
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
from timing import timed

import sonolex
from sonolex.scans.reading import read_scan
from sonolex.threads import map_in_threads

SAMPLE = 1500


def plain_sift(path: Path) -> tuple[np.ndarray, np.ndarray]:
    keypoints, descriptors = cv2.SIFT_create().detectAndCompute(read_scan(path).grey, None)
    return cv2.KeyPoint_convert(keypoints), descriptors


def plain_inliers(first: tuple[np.ndarray, np.ndarray], second: tuple[np.ndarray, np.ndarray]) -> int:
    good = [a for a, b in cv2.BFMatcher().knnMatch(first[1], second[1], 2) if a.distance < 0.75 * b.distance]
    if len(good) < 4:
        return 0
    ends = first[0][[m.queryIdx for m in good]], second[0][[m.trainIdx for m in good]]
    return int(cv2.estimateAffinePartial2D(*ends)[1].sum())


paths = sorted(Path(sys.argv[1]).glob("busi/*/*/*).png"))
fast, tenth = timed(lambda: sonolex.find_duplicates(paths)), timed(lambda: sonolex.find_duplicates(paths[::10]))
print(
    f"find_duplicates: {len(paths)} scans in {fast}; a tenth in {tenth}: {fast.seconds / tenth.seconds:.1f}× the time"
)

sift = timed(lambda: dict(zip(paths, map_in_threads(plain_sift, paths, "SIFT"), strict=True)))
pairs = list(combinations(paths, 2))
sample = random.Random(0).sample(pairs, SAMPLE)
matching = timed(lambda: map_in_threads(lambda pair: plain_inliers(*map(sift.result.get, pair)), sample, "Matching"))
whole = sift.seconds + matching.seconds * len(pairs) / SAMPLE
print(f"all pairs, without flips, from a sample of {SAMPLE}: {whole:.0f} s, {matching.gib:.2f} GiB")
print(f"ratio: {whole / fast.seconds:.0f}×")

found = [pair for group in fast.result for pair in combinations(group, 2)]
agreed = np.mean([plain_inliers(*map(sift.result.get, pair)) >= 8 for pair in found])
print(f"same answers: the baseline has 8 or more inliers for {agreed:.0%} of our {len(found)} pairs")
