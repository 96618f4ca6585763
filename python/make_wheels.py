"""Builds runnel-client and a self-contained runnel-engine into a folder, for `./dev package`."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from auditwheel.wheeltools import InWheelCtx

ROOT = Path(__file__).resolve().parent.parent


def run_module(*arguments: str | Path) -> None:
    environment = os.environ | {
        # auditwheel looks for patchelf there.
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "CMAKE_BUILD_PARALLEL_LEVEL": os.environ.get("JOBS", str(os.cpu_count())),
    }
    # CMake's own default, where scikit-build-core would name g++ and so miss ccache's objects.
    environment.setdefault("CXX", "c++")
    if shutil.which("ccache"):
        environment.setdefault("CMAKE_CXX_COMPILER_LAUNCHER", "ccache")
    subprocess.run([sys.executable, "-m", *arguments], env=environment, check=True)


def build(project: Path, out: Path) -> None:
    run_module("build", "--wheel", "--no-isolation", "--outdir", out, project)


def bundled_packages(wheel: Path) -> set[str]:
    """The system's packages whose libraries auditwheel has copied in, by its own record."""
    with zipfile.ZipFile(wheel) as archive:
        (record,) = (name for name in archive.namelist() if name.endswith("auditwheel.cdx.json"))
        components = json.loads(archive.read(record))["components"]
    return {each["name"] for each in components if not each["purl"].startswith("pkg:pypi/")}


def add_licences(wheel: Path, out: Path) -> None:
    """Debian's notices refer to the texts in common-licenses."""
    with InWheelCtx(wheel, out / wheel.name) as contents:
        folder = next(Path(contents.name).glob("*.dist-info")) / "licenses"
        shutil.copytree("/usr/share/common-licenses", folder / "common-licenses")
        shutil.copy(ROOT / "LICENSE", folder)
        for package in bundled_packages(wheel):
            shutil.copy(Path("/usr/share/doc", package, "copyright"), folder / package)


def main(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for old in out.glob("runnel_*.whl"):
        old.unlink()
    build(ROOT / "client/python", out)
    with tempfile.TemporaryDirectory() as name:
        bare, repaired = Path(name, "bare"), Path(name, "repaired")
        build(ROOT / "python", bare)
        run_module("auditwheel", "repair", "--wheel-dir", repaired, *bare.iterdir())
        add_licences(next(repaired.iterdir()), out)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
