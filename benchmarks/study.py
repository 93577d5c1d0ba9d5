"""A whole profile from nothing, and again with nothing changed. Usage: study.py PROFILE NEW_RUN_FOLDER [DATA]"""

import sys
from pathlib import Path

from timing import command

profile, out, *data = sys.argv[1:]
if Path(out).exists():
    sys.exit(f"{out} exists, so the first run would not start from nothing.")
arguments = ["reproduce", "--profile", profile, "--out", out, *(["--data", *data] if data else [])]
answers = []
for title in ("from nothing", "again"):
    print(f"{profile} {title}: {command(*arguments, quiet=False)}", flush=True)
    answers.append((Path(out) / "results/09_results.csv").read_bytes())
print(f"same answers: {answers[0] == answers[1]}")
