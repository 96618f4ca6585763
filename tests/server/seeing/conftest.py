import pytest

from tests.support.command import VAD
from tests.support.triton import write_summing_model


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    write_summing_model(folder / "sum.onnx")
    (folder / "vad.onnx").symlink_to(VAD)
    return folder


@pytest.fixture(scope="session")
def tokens(tmp_path_factory):
    """`all` is the server's file. Each other is one client's."""
    folder = tmp_path_factory.mktemp("tokens")
    names = ["billing", "search", "ops"]
    (folder / "all").write_text("".join(f"{n}: s3cret-{n}\n" for n in names) + "s3cret-bare\n")
    for name in *names, "bare":
        (folder / name).write_text(f"s3cret-{name}")
    return folder
