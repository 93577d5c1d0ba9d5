"""Validate what `describe --dicom` writes, and store it beside its scans in a new Orthanc on this machine.

Usage: pacs.py FOLDER. It needs `dciodvfy` and `Orthanc`, which Debian has as dicom3tools and orthanc.
"""

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.error import URLError
from urllib.request import ProxyHandler, Request, build_opener

from timing import command

from sonolex.scans.folders import list_scans


def errors(file: Path) -> list[str]:
    said = subprocess.run(["dciodvfy", file], capture_output=True, text=True, errors="replace", check=False).stderr
    return [line for line in said.splitlines() if line.startswith("Error")]


def ask(address: str, body: bytes | None = None) -> Any:
    request = Request(address, body, {"Content-Type": "application/dicom"})
    with build_opener(ProxyHandler({})).open(request) as answer:
        return json.load(answer)


@contextmanager
def orthanc(folder: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {"StorageDirectory": str(folder / "store"), "HttpPort": port, "DicomServerEnabled": False}
    (folder / "orthanc.json").write_text(json.dumps(settings))
    address = f"http://127.0.0.1:{port}"
    with subprocess.Popen(["Orthanc", folder / "orthanc.json"], stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                try:
                    print(f"Orthanc {ask(f'{address}/system')['Version']}")
                    break
                except URLError:
                    time.sleep(0.2)
            yield address
        finally:
            server.terminate()


def main(folder: str) -> None:
    with tempfile.TemporaryDirectory() as scratch, orthanc(Path(scratch)) as address:
        print(f"describe --dicom: {command('describe', folder, '--dicom', written := Path(scratch) / 'written')}")
        for scan in list_scans(Path(folder)):
            study = ask(f"{address}/instances", scan.read_bytes())["ParentStudy"]
            own = written / scan.relative_to(folder)
            for file in sorted(own.parent.glob(f"{own.name}.*.dcm")):
                assert not errors(file), (file.name, errors(file))
                stored = ask(f"{address}/instances", file.read_bytes())
                assert stored["Status"] == "Success" and stored["ParentStudy"] == study, file.name
                print(f"{file.relative_to(written)}: valid, and in its scan's study")


if __name__ == "__main__":
    main(*sys.argv[1:])
