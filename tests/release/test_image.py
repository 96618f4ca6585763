"""Builds the Dockerfile with buildah, on base images made here, and streams through the result."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.release.support import JOBS, WORK, assert_serves, run
from tests.support.command import VAD
from tests.support.server_process import ROOT, ServerProcess

BUILDAH = ["buildah", "--storage-driver=vfs", f"--root={WORK}/images", f"--runroot={WORK}/run"]
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


def buildah(*arguments):
    return run(*BUILDAH, *arguments).strip()


def make_base_images(debian_root):
    container = buildah("from", "scratch")
    buildah("copy", container, debian_root, "/")
    buildah("config", "--env=PATH=/usr/local/bin:/usr/bin:/bin", container)
    buildah("commit", container, "localhost/debian")
    buildah("copy", container, shutil.which("micromamba"), "/usr/local/bin/")
    buildah("copy", container, CERTIFICATES, CERTIFICATES)
    buildah("config", f"--env=MAMBA_SSL_VERIFY={CERTIFICATES}", container)
    buildah("commit", "--rm", container, "localhost/micromamba")


@pytest.fixture(scope="module")
def container(debian_root):
    if "localhost/micromamba" not in buildah("images"):
        make_base_images(debian_root)
    arguments = {"BUILD_IMAGE": "localhost/micromamba", "RUNTIME_IMAGE": "localhost/debian"}
    flags = [f"--build-arg={name}={value}" for name, value in (arguments | {"JOBS": JOBS}).items()]
    flags += ["--isolation=chroot", "--layers", "--pull-never", "--tag=runnel:0.2.0"]
    subprocess.run([*BUILDAH, "bud", *flags, ROOT], check=True)
    name = buildah("from", "--pull-never", "runnel:0.2.0")
    yield name
    buildah("rm", name)


def innermost(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    children = [child for task in tasks for child in (task / "children").read_text().split()]
    return innermost(children[0]) if children else int(pid)


@contextmanager
def start_container(container, *options):
    """Runs the image's own command, moved to free loopback ports."""
    config = json.loads(buildah("inspect", container))["OCIv1"]["config"]
    command = [*config["Entrypoint"], *config["Cmd"]]
    command = ["127.0.0.1:0" if word.startswith("0.0.0.0:") else word for word in command]
    with ServerProcess(
        *BUILDAH, "run", "--isolation=chroot", *options, container, *command
    ) as server:
        try:
            yield server
        finally:
            # Killing buildah would leave the server running.
            os.kill(innermost(server.process.pid), signal.SIGTERM)
        assert server.process.wait(30) == 0


def files(folder):
    paths = set(Path(folder).rglob("*")) - {Path(folder, "run/.containerenv")}  # buildah's own.
    return {path: path.lstat().st_mtime_ns for path in paths if path.is_file()}


def test_serves_the_bundled_model_on_a_current_grpc_and_writes_nothing(container):
    assert buildah("run", "--isolation=chroot", container, "id", "-u") == "65532"
    before = files(buildah("mount", container))
    with start_container(container) as server:
        assert_serves(server.address)
        assert 'grpc="1.83' in server.page("/metrics")
    assert files(buildah("mount", container)) == before


def test_serves_a_model_added_as_the_manual_says(container, tmp_path):
    manual = (ROOT / "docs/deployment.md").read_text()
    (tmp_path / "Dockerfile").write_text(manual.split("```dockerfile")[1].split("```")[0])
    Path(shutil.copy(VAD, tmp_path / "mine.onnx")).chmod(0o600)
    buildah("bud", "--isolation=chroot", "--pull-never", "--tag=mine", tmp_path)
    derived = buildah("from", "--pull-never", "mine")
    with start_container(derived) as server:
        assert 'model="mine"' in server.page("/metrics")
    buildah("rm", derived)


def test_serves_a_mounted_folder_instead(container, tmp_path):
    shutil.copy(VAD, tmp_path / "mine.onnx")
    tmp_path.chmod(0o755)
    with start_container(container, f"--volume={tmp_path}:/models:ro") as server:
        metrics = server.page("/metrics")
    assert 'model="mine"' in metrics and 'model="vad"' not in metrics
