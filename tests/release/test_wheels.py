"""The engine's wheel, where its users will have it."""

import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from tests.release.support import JOBS, WORK, expected_speech, run
from tests.support.command import SPEECH, VAD, shared
from tests.support.server_process import ROOT

NEIGHBOURS = ["grpcio", "nanobind-backend", "onnx", "onnxruntime", "torch"]
PRINT_SPEECH = """
import sys, runnel
print(*runnel.load(sys.argv[1], frame="audio=320:320").run(sys.argv[2])["speech"].ravel())
"""


def pip(python, *arguments, **options):
    run(sys.executable, "-m", "pip", "--python", python, "install", "-q", *arguments, **options)


def new_environment(folder, python=sys.executable):
    run(python, "-m", "venv", "--without-pip", folder)
    return folder / "bin/python"


def assert_finds_speech(printed):
    assert list(map(float, printed.split())) == pytest.approx(expected_speech(), abs=1e-4)


@pytest.fixture(scope="module")
def wheels():
    run(sys.executable, ROOT / "python/make_wheels.py", ROOT / "build/wheels")
    return sorted((ROOT / "build/wheels").iterdir())


def test_their_names_and_notices(wheels):
    client, engine = wheels
    assert client.match("runnel_client-*-py3-none-any.whl")
    assert engine.match("runnel_engine-*-cp310-abi3-manylinux*.whl")
    with zipfile.ZipFile(engine) as archive:
        assert any("licenses/libsndfile" in name for name in archive.namelist())


@pytest.mark.parametrize("version", ["3.10", "3.13"])
def test_one_wheel_serves_each_python(wheels, version, tmp_path):
    prefix = WORK / f"python{version}"
    if not prefix.exists():
        run("micromamba", "create", "-yq", "-p", prefix, "-c", "conda-forge", f"python={version}")
    python = new_environment(tmp_path, prefix / "bin/python")
    pip(python, "--no-compile", *wheels)
    assert_finds_speech(run(python, "-I", "-c", PRINT_SPEECH, VAD, SPEECH))
    assert "speech" in run(tmp_path / "bin/runnel", "inspect", VAD)


def test_they_need_none_of_our_debian_packages_and_suit_their_neighbours(
    wheels, debian_root, tmp_path
):
    if not (neighbours := WORK / "neighbours").exists():
        pip(sys.executable, "--no-compile", "--target", tmp_path / "new", *NEIGHBOURS)
        shutil.move(tmp_path / "new", neighbours)
    root = WORK / "with-wheels"
    shutil.rmtree(root, ignore_errors=True)
    run("cp", "-a", debian_root, root)
    run("cp", "-al", neighbours, root / "neighbours")
    run("chroot", root, "apt-get", "update")
    run("chroot", root, "apt-get", "install", "-y", "--no-install-recommends", "python3")
    for ours in "absl", "grpc", "onnx", "openblas", "protobuf", "sndfile":
        assert not list(root.glob(f"usr/lib/*/lib{ours}*"))
    pip(sys.executable, "--no-deps", "--target", root / "wheels", *wheels)
    for file in VAD, SPEECH, Path(__file__).with_name("beside_neighbours.py"):
        shutil.copy(file, root)
    # ONNX Runtime and PyTorch read /proc and /sys. The mounts end with their namespace.
    mount = (
        'for each in dev proc sys; do mount --rbind /$each "$0/$each"; done; exec chroot "$0" "$@"'
    )
    python = ["env", "PYTHONPATH=/wheels:/neighbours", "/usr/bin/python3"]
    within = ["unshare", "--mount", "sh", "-ec", mount, root, *python]
    for order in "runnel onnx onnxruntime grpc torch", "torch grpc onnxruntime onnx runnel":
        assert_finds_speech(run(*within, "/beside_neighbours.py", *order.split()))


def test_both_install_from_a_git_url(tmp_path):
    """That builds the engine, on this machine's libraries."""
    python = new_environment(tmp_path / "venv")
    urls = [f"git+file://{ROOT}#subdirectory={folder}" for folder in ("client/python", "python")]
    cache = {"CXX": "c++", "CMAKE_CXX_COMPILER_LAUNCHER": "ccache", "CCACHE_BASEDIR": str(tmp_path)}
    place = {"TMPDIR": str(tmp_path), "CMAKE_BUILD_PARALLEL_LEVEL": JOBS}
    pip(python, "--no-compile", *urls, env=os.environ | cache | place)
    assert_finds_speech(run(python, "-I", "-c", PRINT_SPEECH, VAD, SPEECH))


@pytest.mark.parametrize("framework", ["pipecat", "livekit"])
def test_the_plug_ins_work_in_their_framework(wheels, framework):
    shared("audio")
    python = new_environment(WORK / "voice")
    pip(python, "-r", ROOT / "bench/voice-requirements.txt", "onnx", "pytest")
    pip(python, "--force-reinstall", "--no-deps", *wheels)
    # With none of the project's settings, so that `runnel` is the wheel's.
    pytest_ = [python, "-m", "pytest", "-q", "-c", os.devnull, "--rootdir", ROOT]
    pytest_ += ["--confcutdir", "tests/release/voice"]
    print(run(*pytest_, f"tests/release/voice/check_{framework}.py", cwd=ROOT))
