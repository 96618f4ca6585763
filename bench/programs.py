"""Installs the peers, and builds the programs that the suites run."""

import functools
import importlib.resources
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
BUILD = ROOT / "build"
PEERS = BUILD / "peers"
NEEDS_CONDA = {"onnxruntime", "onednn", "baseline"}


def pip(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "pip", "-q", *arguments], check=True)


@functools.cache
def install_peers() -> None:
    PEERS.mkdir(exist_ok=True)
    before = set(PEERS.iterdir())
    if not (PEERS / "openvino").exists():
        # Only its C++ library is used, and its dependencies report usage to its makers.
        pip("install", "--no-deps", "--target", PEERS, "openvino")
    if not (PEERS / "libtract.so").exists():
        pip("install", "--no-deps", "--target", PEERS, "tract")
        shutil.copy(next(PEERS.glob("tract/*.so")), PEERS / "libtract.so")
    if not (PEERS / "MNN").exists():
        pip("install", "--no-deps", "--target", PEERS, "MNN")
    if not (link := PEERS / "libonnxruntime.so.1").exists():
        folder = Path(str(importlib.resources.files("onnxruntime"))) / "capi"
        shutil.copy(next(folder.glob("libonnxruntime.so.*")), link)
    if not (PEERS / "conda").exists():
        if conda := shutil.which("micromamba") or shutil.which("conda"):
            create = [conda, "create", "-y", "-q", "-p", str(PEERS / "conda"), "-c", "conda-forge"]
            subprocess.run([*create, "onnxruntime-cpp=*=*cpu", "onednn=3"], check=True)
        else:
            print("ONNX Runtime and oneDNN are left out: their C++ packages need micromamba.")
    if set(PEERS.iterdir()) != before:
        subprocess.run(["cmake", BUILD], check=True, stdout=subprocess.DEVNULL)


def voice_python() -> Path:
    """An interpreter that has Pipecat and LiveKit Agents."""
    python = PEERS / "voice/bin/python"
    if not (stamp := PEERS / "voice/installed").exists():
        subprocess.run([sys.executable, "-m", "venv", PEERS / "voice"], check=True)
        pip("--python", python, "install", "-r", ROOT / "bench/voice-requirements.txt")
        stamp.touch()
    return python


def installed(*names: str) -> list[str]:
    """Those of the named peers that this machine can have."""
    install_peers()
    return [name for name in names if name not in NEEDS_CONDA or (PEERS / "conda").exists()]


@functools.cache
def built(target: str) -> Path:
    jobs = os.environ.get("JOBS", str(os.cpu_count()))
    command = ["cmake", "--build", str(BUILD), "--parallel", jobs, "--target", target]
    if (done := subprocess.run(command, stdout=subprocess.PIPE, text=True)).returncode:
        sys.exit(done.stdout)
    return BUILD / target if target == "runnel" else BUILD / "bench" / target


def contestant(engine: str) -> list[str]:
    """The command that times `engine` on the task in its working folder."""
    if engine in ("mnn", "mnn_module"):
        script = str(ROOT / "bench/engines/mnn.py")
        return ["env", f"PYTHONPATH={PEERS}", sys.executable, script, engine]
    return [str(built(f"bench_{engine}"))]


@functools.cache
def multiply_add_limit() -> float:
    """Float32 multiply-adds that one core does in a second."""
    return float(subprocess.check_output(built("bench_limit")))
