"""The detector of marks against BUS-UCLM's own flags. Usage: marks.py FOLDER, which holds INFO.csv and images/"""

import sys
from pathlib import Path

import pandas as pd

from sonolex.scans.overlays import find_overlays
from sonolex.scans.reading import read_scan
from sonolex.threads import map_in_threads

folder = Path(sys.argv[1])
info = pd.read_csv(folder / "INFO.csv", sep=";", encoding="utf-8-sig")
flagged = info.Marks.str.startswith("Y") | info.Doppler.str.startswith("Y")
found = pd.Series(
    map_in_threads(lambda name: bool(find_overlays(read_scan(folder / "images" / name).rgb)), info.Image, "Marks")
)
both = (flagged & found).sum()
print(f"{len(info)} scans, {flagged.sum()} flagged for marks or Doppler, {found.sum()} found, {both} in both")
print(f"recall {both / flagged.sum():.2f}, precision {both / found.sum():.2f}")
