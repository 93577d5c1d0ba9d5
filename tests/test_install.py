import os
import subprocess
import sys
import zipfile

import pytest
from conftest import ROOT, sonolex
from PIL import Image

from sonolex.study.cohort.phantoms import example_phantom

pytestmark = pytest.mark.slow


def test_the_wheel_carries_notebooks_profiles_and_model(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(installed := tmp_path / "installed")
    Image.fromarray(example_phantom()).save(tmp_path / "scan.png")
    program = f"import sonolex.cli as cli; assert cli.__file__.startswith({str(installed)!r}); cli.main()"

    def command(*arguments):
        options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(installed)}, "text": True}
        return subprocess.check_output([sys.executable, "-c", program, *arguments], **options)

    command("copy", "mine")
    for name in ("notebooks", "params"):
        copied, built_in = ({file.name for file in (top / name).glob("[!.]*")} for top in (tmp_path / "mine", ROOT))
        assert copied == built_in
    report = command("describe", "scan.png")
    assert "BI-RADS" in report and "not a medical device" in report


def test_a_failed_download_gives_its_cause(tmp_path):
    Image.fromarray(example_phantom()).save(tmp_path / "scan.png")
    hub = {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    done = sonolex("describe", tmp_path / "scan.png", env=os.environ | hub)
    assert done.returncode == 1 and "could not be fetched" in done.stderr and "HF_HUB_OFFLINE" in done.stderr
    assert "Traceback" not in done.stderr


def test_help_imports_nothing_heavy():
    program = "import sys, sonolex.cli; print({'torch', 'numpy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
