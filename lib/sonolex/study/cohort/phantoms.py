"""Generated scans with known descriptors, planted copies and overlays, so that the study runs without data."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd

from sonolex.files import digest, replacing
from sonolex.lexicon import CATEGORIES, MARGIN_KINDS, NO_SUGGESTIVITY
from sonolex.scans.geometry import box_of
from sonolex.study.cohort.marks import draw_calipers, draw_doppler, draw_text
from sonolex.study.cohort.measuring import mask_orientation
from sonolex.study.stages import check_current, versions_of

HEIGHT, WIDTH = 300, 380
ECHO = {
    "anechoic": 0.04,
    "hypoechoic": 0.3,
    "isoechoic": 0.65,
    "hyperechoic": 1.8,
    "heterogeneous": 0.4,
    "complex": 0.1,
}
BEHIND = {"none": (1, 1), "enhancement": (1.7, 1.7), "shadowing": (0.3, 0.3), "combined": (0.3, 1.7)}


def draw_labels(rng: np.random.Generator, malignant: bool) -> dict[str, str]:
    def pick(benign: list[str], suspicious: list[str]) -> str:
        return str(rng.choice(suspicious if malignant == (rng.random() < 0.9) else benign))

    labels = {
        "shape": pick(["oval", "oval", "round"], ["irregular"]),
        "margin": pick(["circumscribed"], list(MARGIN_KINDS)),
        "echogenicity": pick([*ECHO, "anechoic", "hypoechoic"], ["hypoechoic", "heterogeneous"]),
        "posterior": pick(["none", "enhancement"], ["none", "shadowing", "shadowing", "combined"]),
        "halo": pick(["absent"], ["absent", "present"]),
    }
    signs = ["irregular", *MARGIN_KINDS, "shadowing", "combined", "present"]
    points = sum(value in signs for value in labels.values())
    cyst = {"anechoic": "simple cyst", "complex": "complex cyst", "hypoechoic": "fibroadenoma"}
    suggests = "carcinoma" if points > 2 else NO_SUGGESTIVITY if points else cyst.get(labels["echogenicity"])
    category = list(CATEGORIES)[points + (suggests != "simple cyst")]
    return labels | {"suggestivity": suggests or NO_SUGGESTIVITY, "category": category}


def draw_scan(rng: np.random.Generator, labels: dict[str, str] | None) -> tuple[np.ndarray, np.ndarray]:
    """A speckled scan and its nodule's mask. Without labels it is a normal scan."""

    def noise(across: float, down: float) -> np.ndarray:
        field = cv2.GaussianBlur(rng.standard_normal((HEIGHT, WIDTH), np.float32), (0, 0), across, sigmaY=down)
        return field / field.std()

    y, x = np.mgrid[:HEIGHT, :WIDTH]
    layers = np.exp(0.22 * noise(22, 2.5) + 0.12 * noise(6, 2) + 0.1 * noise(40, 14))
    tissue = (1.15 - 0.55 * y / HEIGHT) * layers + 0.9 * np.exp(-(((y - 5) / 4) ** 2))
    mask = np.zeros((HEIGHT, WIDTH), bool)
    if labels:
        cx, cy, size = rng.uniform(0.33, 0.67) * WIDTH, rng.uniform(0.33, 0.5) * HEIGHT, rng.uniform(32, 50)
        aspect = {"oval": 1.35, "round": 1.02, "irregular": rng.choice([0.82, 1.2])}[labels["shape"]]
        dx, dy = (x - cx) / aspect / size, (y - cy) * aspect / size
        angle = np.arctan2(dy, dx) + rng.uniform(0, 7)
        edge = 1 + (labels["shape"] == "irregular") * (0.2 * np.sin(3 * angle) + 0.12 * np.cos(5 * angle + 1))
        edge = edge + {
            "angular": 0.25 * (abs(angle * 3 / np.pi % 1 - 0.5) * 2 - 0.5),
            "microlobulated": 0.14 * abs(np.sin(7 * angle)) - 0.07,
            "spiculated": 0.45 * np.sin(6 * angle) ** 12 - 0.08,
        }.get(labels["margin"], 0)
        depth = np.hypot(dx, dy) - edge
        mask = depth < 0
        inside = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 6 if labels["margin"] == "indistinct" else 1)
        echo = ECHO[labels["echogenicity"]] + {
            "heterogeneous": 0.25 * noise(4, 4).clip(-1.4, 2),
            "complex": 0.7 * (noise(8, 8) > 0.4),
        }.get(labels["echogenicity"], 0)
        under = cv2.GaussianBlur((np.maximum.accumulate(mask, 0) & (y > cy)).astype(np.float32), (0, 0), 5)
        tissue = tissue * (1 + under * (np.where(x < cx, *BEHIND[labels["posterior"]]) - 1))
        tissue = tissue + (labels["halo"] == "present") * 0.9 * np.exp(-(((depth - 0.15) / 0.16) ** 2))
        tissue = tissue * (1 - inside) + echo * inside
    speckle = np.hypot(noise(2.2, 0.9), noise(2.2, 0.9)) ** 0.3
    echoes = cv2.GaussianBlur(rng.uniform(85, 110) * tissue.clip(0) ** 0.8 * speckle + 3, (0, 0), 0.6)
    return echoes.clip(0, 225).astype(np.uint8), mask


def example_phantom() -> np.ndarray:
    labels = {"shape": "oval", "margin": "circumscribed", "echogenicity": "hypoechoic", "posterior": "enhancement"}
    return draw_scan(np.random.default_rng(1), labels | {"halo": "absent"})[0]


def _copy(picture: np.ndarray, kind: int) -> np.ndarray:
    """Flipped, rotated, zoomed or cropped."""
    if kind in (1, 2):
        change = cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), 8 * (kind == 1), 1.2 if kind == 2 else 1.05)
        return cv2.warpAffine(picture, change, (WIDTH, HEIGHT))
    return picture[:-40, 20:-20] if kind else picture[:, ::-1]


def write_phantoms(folder: Path, count: int, seed: int) -> None:
    """Two sources in the layout of a user's own data. File names say what was planted."""
    rng = np.random.default_rng(seed)
    manifests: dict[str, list[dict[str, Any]]] = {"phantom-a": [], "phantom-b": []}

    def save(source: str, name: str, scan: np.ndarray, mask: np.ndarray, row: dict[str, Any]) -> None:
        (folder / source).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(folder / source / f"{name}.png", scan[..., ::-1])
        if mask.any():
            cv2.imwrite(folder / source / f"{name}_mask.png", (mask > 0) * np.uint8(255))
            row = row | {"mask": f"{name}_mask.png"}
        manifests[source].append({"image": f"{name}.png", "patient": name, **row})

    for number in range(count):
        source, malignant = "phantom-b" if number % 3 == 2 else "phantom-a", number % 5 in (1, 3)
        labels = None if number % 10 == 9 else draw_labels(rng, malignant)
        grey, mask = draw_scan(rng, labels)
        scan, name = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), f"{number:03}"
        row: dict[str, Any] = {"pathology": "normal" if not labels else "malignant" if malignant else "benign"}
        row |= {"age": rng.integers(25, 80), "tissue": rng.choice(["fat", "fibroglandular"]), "pixel_mm": 0.1}
        if labels and source == "phantom-a":  # like BUSI, the other source has no descriptors
            row |= labels | {"orientation": mask_orientation(mask)}
        if number % 20 in (5, 16):
            name += "-overlay"
            (draw_calipers if number % 20 == 5 else draw_doppler)(scan, box_of(mask), rng)
        if number % 4 == 0:
            draw_text(scan, np.random.default_rng(0))  # the same words in the same place, as a decoy
        save(source, name, scan, mask, row)
        if number < 5:  # the last copy has the opposite diagnosis
            row = {"pathology": "malignant" if number == 4 else row["pathology"]}
            save("phantom-b", f"{name}-copy", _copy(scan, number % 4), _copy(mask.astype(np.uint8), number % 4), row)
    for source, rows in manifests.items():
        pd.DataFrame(rows).to_csv(folder / source / "manifest.csv", index=False)


def phantom_folder(cache: Path, count: int, seed: int) -> Path:
    folder = cache / f"phantoms-{digest(count, seed, versions_of('phantoms'))}"
    if not folder.exists():
        check_current(versions_of("phantoms"))
        with replacing(folder) as partial:
            write_phantoms(partial, count, seed)
    return folder
