"""Uses each package from outside the checkout, as a user would."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.release.support import JOBS, MODEL, assert_serves, run
from tests.support.server_process import ROOT, ServerProcess, serve


def test_the_deb_installs_and_serves_in_a_clean_root(debian_root, tmp_path):
    run(ROOT / "dev", "package")
    root = tmp_path / "root"
    run("cp", "-a", debian_root, root)
    shutil.copy(next((ROOT / "build").glob("runnel_*.deb")), root / "runnel.deb")
    run("chroot", root, "apt-get", "update")
    run("chroot", root, "apt-get", "install", "-y", "--no-install-recommends", "/runnel.deb")
    run("systemd-analyze", "verify", f"--root={root}", "--recursive-errors=no", "runnel.service")

    unit = (root / "lib/systemd/system/runnel.service").read_text()
    command = unit.split("ExecStart=")[1].splitlines()[0].split()
    ports = ["--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
    with ServerProcess("chroot", "--userspec=nobody", root, *command, *ports) as server:
        assert_serves(server.address)
    run("chroot", root, "apt-get", "purge", "-y", "runnel")
    assert not (root / "etc/runnel").exists()


def build_consumer(folder, *options):
    shutil.copytree(Path(__file__).with_name("consumer"), folder / "source")
    cache = "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache"
    run("cmake", "-S", folder / "source", "-B", folder / "build", "-GNinja", cache, *options)
    run("cmake", "--build", folder / "build", "--parallel", JOBS)
    return folder / "build"


@pytest.fixture(scope="module")
def silence(tmp_path_factory):
    """What the model says of one chunk of zeros."""
    folder = tmp_path_factory.mktemp("silence")
    np.save(folder / "zeros.npy", np.zeros((1, 1, 320), np.float32))
    run(ROOT / "build/runnel", "run", MODEL, f"--input=audio={folder}/zeros.npy", "--out", folder)
    return pytest.approx(np.load(folder / "speech.npy").item(), rel=1e-4)


def test_a_cmake_project_uses_the_installed_package(silence, tmp_path):
    run("cmake", "--install", ROOT / "build", "--prefix", tmp_path / "prefix")
    build = build_consumer(tmp_path, f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix")
    assert float(run(build / "embed", MODEL)) == silence
    assert "grpc" not in run("ldd", build / "embed")
    with serve(MODEL) as server:
        assert float(run(build / "call", server.address)) == silence


def test_a_cmake_project_fetches_the_engine(silence, tmp_path):
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    build = build_consumer(tmp_path, f"-DRUNNEL_GIT=file://{ROOT}", f"-DRUNNEL_COMMIT={commit}")
    assert float(run(build / "embed", MODEL)) == silence


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_python_package_installs_and_runs_the_silero_example(source, tmp_path):
    requirement = f"git+file://{ROOT}#subdirectory=client/python"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT / "client/python")
        requirement = next(tmp_path.glob("*.whl"))
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", requirement)
    script = ROOT / "examples/silero/segments.py"
    run(tmp_path / "venv/bin/pip", "install", "--no-deps", "--target", tmp_path, "silero-vad")
    silero = tmp_path / "silero_vad/data/silero_vad.onnx"
    with serve(silero, "--set=sr=16000", "--frame=input=576:512", "--sample-rate=16000") as server:
        recording = MODEL.with_name("speech.wav")
        python = tmp_path / "venv/bin/python"
        segments = run(python, "-I", script, recording, server.address, cwd=tmp_path)
    assert len(segments.splitlines()) == 3
