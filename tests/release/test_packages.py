"""Uses the CMake and Python packages from outside the checkout, as a user would."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import runnel
from tests.python.support import write_pipeline
from tests.release.support import build, run
from tests.support.command import SPEECH, VAD
from tests.support.server_process import ROOT, RUNNEL, serve


def build_consumer(folder, *options):
    shutil.copytree(Path(__file__).with_name("consumer"), folder / "source")
    build(folder / "source", folder / "build", *options)
    return folder / "build"


@pytest.fixture(scope="module")
def silence(tmp_path_factory):
    """What the model says of one chunk of zeros."""
    folder = tmp_path_factory.mktemp("silence")
    np.save(folder / "zeros.npy", np.zeros((1, 1, 320), np.float32))
    run(RUNNEL, "run", VAD, f"--input=audio={folder}/zeros.npy", "--out", folder)
    return pytest.approx(np.load(folder / "speech.npy").item(), rel=1e-4)


def assert_resumes(program, folder):
    """A stream goes from C++ to a server and back, and ends as one that stayed would."""
    pipeline, checkpoint = write_pipeline(folder), folder / "checkpoint"
    second = np.full(8000, 0.25, np.float32)
    with serve(pipeline) as server, runnel.connect(server.address) as client:
        stayed = client.stream("voice", sample_rate=8000)
        expected = [stayed.send(second)[0]["probability"].ravel() for _ in range(3)]
        printed = [run(program, pipeline, checkpoint)]
        moved = client.stream("voice", sample_rate=8000, checkpoint=checkpoint.read_bytes())
        moved.send(second)
        checkpoint.write_bytes(moved.checkpoint())
        printed.append(run(program, pipeline, checkpoint))
    for text, values in zip(printed, expected[::2], strict=True):
        assert list(map(float, text.split())) == pytest.approx(values, rel=1e-4)


def test_a_cmake_project_uses_the_installed_package(silence, tmp_path):
    run("cmake", "--install", ROOT / "build", "--prefix", tmp_path / "prefix")
    programs = build_consumer(tmp_path, f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix")
    assert float(run(programs / "embed", VAD)) == silence
    assert_resumes(programs / "resume", tmp_path)
    assert "grpc" not in run("ldd", programs / "embed", programs / "resume")
    with serve(VAD) as server:
        assert float(run(programs / "call", server.address)) == silence


def test_a_cmake_project_fetches_the_engine(silence, tmp_path):
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    programs = build_consumer(tmp_path, f"-DRUNNEL_GIT=file://{ROOT}", f"-DRUNNEL_COMMIT={commit}")
    assert float(run(programs / "embed", VAD)) == silence
    assert_resumes(programs / "resume", tmp_path)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_python_client_installs_and_runs_the_silero_example(source, tmp_path):
    requirement = f"git+file://{ROOT}#subdirectory=client/python"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT / "client/python")
        requirement = next(tmp_path.glob("*.whl"))
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", requirement)
    script = ROOT / "examples/call/listen.py"
    run(tmp_path / "venv/bin/pip", "install", "--no-deps", "--target", tmp_path, "silero-vad")
    silero = tmp_path / "silero_vad/data/silero_vad.onnx"
    with serve(silero, "--recipe=silero-vad") as server:
        python = tmp_path / "venv/bin/python"
        events = run(python, "-I", script, SPEECH, "silero_vad", server.address, cwd=tmp_path)
    assert events.count("speech {") == 3
