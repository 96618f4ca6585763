"""Debian's Chromium, with the bundled recording as its microphone, and steps on Runnel's page."""

import json
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
from playwright.sync_api import expect

from tests.pipelines.calls import events
from tests.support.command import SPEECH, runnel

# A name for loopback that the browser does not take for a secure origin.
HOST_NAME = "runnel.test"

expect.set_options(timeout=30_000)


def launch(playwright):
    flags = [
        "--disable-background-networking",
        "--no-proxy-server",
        f"--host-resolver-rules=MAP {HOST_NAME} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={SPEECH}",
    ]
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


def wait_until_done(page):
    expect(page.locator("#status")).to_have_text(re.compile("^Done|^Stopped"))
    assert page.get_by_role("alert").text_content() == ""


@contextmanager
def speak(page):
    page.get_by_role("button", name="Speak").click()
    expect(page.locator("#status")).to_contain_text("Listening")
    yield
    page.get_by_role("button", name="Stop").click()
    wait_until_done(page)


def drop(page, file):
    expect(page.get_by_role("button", name="Choose a file")).to_be_enabled()
    data = {"items": [], "files": [str(file)], "dragOperationsMask": 1}
    browser = page.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        browser.send("Input.dispatchDragEvent", {"type": step, "x": 200, "y": 200, "data": data})


def saved(page, link):
    with page.expect_download() as download:
        page.get_by_role("link", name=link).click()
    return Path(download.value.path())


def assert_equals_unbroken_run(page, model, folder, *flags):
    """Compares all that the page offers with `runnel run` on the audio that it sent."""
    heard = shutil.copy(saved(page, "Save Input.wav"), folder / "heard.wav")
    runnel("run", model, *flags, "--input", f"audio={heard}", "--out", folder / "out")
    outputs = json.loads(saved(page, "Save results").read_text())["outputs"]
    for file in (folder / "out").glob("*.wav"):
        outputs[file.stem] = soundfile.read(saved(page, f"Save {file.name}"), dtype="float32")[0]
    assert set(outputs) == {file.stem for file in (folder / "out").iterdir()}
    for name, shown in outputs.items():
        if (lines := folder / f"out/{name}.jsonl").exists():
            assert shown == events(lines)
        else:
            expected = np.load(folder / f"out/{name}.npy")
            np.testing.assert_array_equal(np.float32(shown).ravel(), expected.ravel())
    return outputs
