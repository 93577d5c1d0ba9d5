#!/usr/bin/env bash
# Every check and benchmark that needs a GPU, after `make test` has set up .venv. Usage: benchmarks/gpu.sh DATA
set -euo pipefail
data=$(realpath "$1")
cd "$(dirname "$0")/.."
.venv/bin/python -c 'import torch, sys; sys.exit(0 if torch.cuda.is_available() else "There is no GPU.")'
.venv/bin/pytest tests/test_hardware.py tests/test_training.py tests/test_describe.py -k "not repeat_exactly and not cannot_reach"
.venv/bin/python benchmarks/study.py paper runs/gpu-benchmark "$data"
.venv/bin/python benchmarks/training.py runs/gpu-benchmark "$data"
