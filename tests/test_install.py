"""The light tool, as a user installs it."""

import json
import os
import platform
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from conftest import ROOT, sonolex
from PIL import Image
from test_scans import write_dicom

from sonolex.model.bundle import SHIPPED
from sonolex.model.encoder import encoder_file
from sonolex.study.cohort.phantoms import example_phantom

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def light(tmp_path_factory, offline):
    """Runs a program of a new environment that has the wheel and only what it requires."""
    folder = tmp_path_factory.mktemp("light")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    venv.create(folder / "venv")
    pip = [sys.executable, "-m", "pip", "--python", folder / "venv", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, "--constraint", ROOT / "constraints.txt", *folder.glob("*.whl")], check=True)
    Image.fromarray(example_phantom()).save(folder / "scan.png")

    def run(program, *arguments, **variables):
        options = {"cwd": folder, "env": offline | variables, "text": True, "capture_output": True}
        return subprocess.run([folder / "venv/bin" / program, *arguments], check=False, **options)

    return run


def test_it_describes_without_pytorch(light, tmp_path):
    assert "No module named 'torch'" in light("python", "-c", "import torch").stderr
    write_dicom(tmp_path / "a.dcm", example_phantom())
    old = shutil.copytree(SHIPPED, tmp_path / "old")
    shutil.copy(ROOT / "tests/bundle-format-1.json", old / "bundle.json")
    for options in ([], ["--model", old]):
        done = light(
            "sonolex", "describe", "scan.png", tmp_path / "a.dcm", "--json", "--html", tmp_path / "a.html", *options
        )
        assert [len(json.loads(line)["nodules"]) for line in done.stdout.splitlines()] == [1, 1], done.stderr
    program = "import sonolex; print(len(sonolex.find_duplicates(['scan.png', sys.argv[1]])))"
    assert light("python", "-c", f"import sys; {program}", tmp_path / "a.dcm").stdout == "1\n"


def test_with_the_encoder_in_a_folder_it_needs_no_hub_and_leaves_nothing_behind(light, tmp_path, offline):
    shutil.copyfile(encoder_file(), tmp_path / "model.safetensors")
    (home := tmp_path / "home").mkdir()  # ONNX Runtime's telemetry would store a device id here
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE"], str(home))
    done = light("sonolex", "describe", "scan.png", "--encoder", tmp_path, **places, ORT_DISABLE_TELEMETRY="0")
    assert "BI-RADS" in done.stdout and not any(home.iterdir()) and not Path(offline["CONNECTIONS"]).read_text()


def test_a_study_command_prints_the_line_to_run(light, tmp_path):
    paper = shutil.copytree(SHIPPED, tmp_path / "paper")
    (paper / "bundle.json").write_text((paper / "bundle.json").read_text().replace('"sonolex"', '"first-paper"'))
    for command in (
        "reproduce",
        "check .",
        "evaluate a --out b",
        "publish a b",
        "merge a b",
        "prune a",
        f"describe scan.png --model {paper}",
    ):
        done = light("sonolex", *command.split())
        assert done.returncode == 1 and 'pip install "sonolex[study]"' in done.stderr and "Traceback" not in done.stderr


def test_the_wheel_carries_notebooks_and_profiles(light, tmp_path):
    assert light("sonolex", "copy", tmp_path).returncode == 0
    for name in ("notebooks", "params"):
        copied, built_in = ({file.name for file in (top / name).glob("[!.]*")} for top in (tmp_path, ROOT))
        assert copied == built_in


def test_a_failed_download_gives_its_cause(tmp_path):
    Image.fromarray(example_phantom()).save(tmp_path / "scan.png")
    hub = {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    done = sonolex("describe", tmp_path / "scan.png", env=os.environ | hub)
    assert done.returncode == 1 and "could not be fetched" in done.stderr and "HF_HUB_OFFLINE" in done.stderr
    assert "--encoder" in done.stderr and "Traceback" not in done.stderr


def test_help_imports_nothing_heavy():
    program = "import sys, sonolex.cli; print({'torch', 'numpy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="is about glibc")
def test_importing_leaves_malloc_as_it_is():
    program = """
import ctypes, sonolex, sonolex.study
[getattr(module, name) for module in (sonolex, sonolex.study) for name in module.__all__]
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
print(ctypes.c_size_t.from_address(libc.malloc(60 * 2**20) - 8).value & 2)  # the bit of a block that is mapped apart
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "2"
