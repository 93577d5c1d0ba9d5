"""The size and start of the light tool, installed from a wheel and from a git URL. Usage: install.py SCAN"""

import statistics
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
REPEATS = 7


def seconds(*command: object) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - start


def measure(title: str, requirement: str, folder: Path) -> None:
    venv.create(folder, with_pip=True)
    subprocess.run(
        [folder / "bin/pip", "install", "--quiet", "--constraint", ROOT / "constraints.txt", requirement], check=True
    )
    assert subprocess.run([folder / "bin/python", "-c", "import torch"], capture_output=True, check=False).returncode
    size = sum(file.stat().st_size for file in folder.glob("lib/**/*") if file.is_file())
    commands = [(folder / "bin/sonolex", "describe", sys.argv[1]), (sys.executable, "-c", "import torch, timm")]
    times = [[seconds(*command) for command in commands] for _ in range(REPEATS + 1)][1:]  # in turns, once warm
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    print(f"{title}: {size / 1e6:.0f} MB")
    print(f"  one file {ours:.2f} s; `import torch, timm` {theirs:.2f} s; {ours / theirs:.2f} of it")


with tempfile.TemporaryDirectory() as scratch:
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", scratch], cwd=ROOT, check=True)
    measure("from a wheel", str(next(Path(scratch).glob("*.whl"))), Path(scratch) / "wheel")
    measure("from a git URL", f"git+{ROOT.as_uri()}", Path(scratch) / "git")
