"""`describe`, against YOLOv8n at 480 px and VGG16 on the 450 px crop in eager float32. Usage: describing.py FOLDER"""

import sys
from pathlib import Path

from threadpoolctl import threadpool_limits
from timing import command, timed

paths = [
    p for p in sorted(Path(sys.argv[1]).rglob("*.png")) if not any(w in p.name for w in ("_mask", "_tumor", "_other"))
]
paths = paths[:: max(len(paths) // 200, 1)][:200]

print(f"--help: {command('--help').seconds:.2f} s")
few, many = (command("describe", "--json", *files) for files in (paths[::10], paths))
print(f"{len(paths[::10])} files: {few}; {len(paths)} files: {many}: {many.seconds / few.seconds:.1f}× the time")


def in_python() -> None:
    """Imported here, so that PyTorch is not part of the commands' memory above."""
    import torch

    import sonolex
    from sonolex.study import ATTENTION, crop
    from sonolex.study.carrilero import yolo
    from sonolex.study.networks.architecture import Network

    # Untrained weights cost the same time. Accuracy is compared in notebook 09, under `test`.
    detector, net = yolo.build("yolov8n").eval().fuse(verbose=False), Network(ATTENTION).eval()

    @torch.inference_mode()
    def plain(path: Path) -> None:
        grey = sonolex.read_scan(path).grey
        yolo.detect(detector, grey, 480)
        net(crop(grey, (100, 80, 300, 220), "padded", 450))

    rivals = {"YOLOv8n and VGG16": plain, "sonolex.describe": lambda path: sonolex.describe(path).to_dict()}
    seconds = []
    for name, work in rivals.items():
        work(paths[0])
        with threadpool_limits(1, "blas"):  # as `describe` does, for all alike
            timing = timed(lambda work=work: [work(path) for path in paths[::2]])
        seconds.append(timing.seconds / len(paths[::2]))
        print(f"{name}: {1000 * seconds[-1]:.0f} ms a scan, {seconds[0] / seconds[-1]:.2f}×, {timing.gib:.2f} GiB")


in_python()
