"""The page on the HTTP port, in a real Chromium."""

import json
import re
import shutil
import signal

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from tests.pipelines.calls import WORDS, write_pipeline
from tests.release.browser import (
    HOST_NAME,
    assert_equals_unbroken_run,
    drop,
    saved,
    speak,
    wait_until_done,
)
from tests.release.support import SPEECH_PIPELINE, expected_speech, free_port
from tests.support.certificates import certify
from tests.support.command import SPEECH, VAD, shared, write_model, write_sum
from tests.support.server_process import eventually, serve

CHECKPOINTS = 'runnel_checkpoints_total{model="call"}'
MARKUP = "<img src=x onerror=alert(1)> & #?%"


@pytest.fixture
def visit(page):
    """Starts a server and opens its page. `visit.again()` starts another on the same port."""
    servers = []
    port = free_port()

    def start(*arguments, site="http://127.0.0.1"):
        def again():
            servers.append(serve(*arguments, "--http-listen", f"127.0.0.1:{port}"))
            return servers[-1]

        start.again = again
        again()
        page.goto(f"{site}:{port}/")
        return servers[-1]

    yield start
    for server in servers:
        server.__exit__()


def send_at_once(page, file):
    page.get_by_label("Send files in real time").uncheck()
    drop(page, file)
    wait_until_done(page)


def painted_share(page, lane):
    """Of a lane's pixels, those in the lane's own colour."""
    return (
        page.locator(".lane", has_text=lane)
        .locator("canvas")
        .evaluate("""async (canvas) => {
        await new Promise(requestAnimationFrame);
        const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        const color = getComputedStyle(canvas).color.match(/[0-9]+/g);
        let count = 0;
        for (let i = 0; i < data.length; i += 4) {
            count += color.every((level, part) => Math.abs(data[i + part] - level) < 16);
        }
        return count / (data.length / 4);
    }""")
    )


def test_speech_is_drawn_as_it_comes_and_can_be_heard(page, visit, tmp_path):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    visit(pipeline := write_pipeline(tmp_path))
    page.get_by_label("Listen live").check()
    page.evaluate("""() => {
        const start = AudioBufferSourceNode.prototype.start;
        window.played = 0;
        AudioBufferSourceNode.prototype.start = function (when) {
            played += this.buffer.duration;
            start.call(this, when);
        };
    }""")
    with speak(page):
        expect(page.locator("#events li").nth(1)).to_contain_text("speech")
        for lane in ("Input", "clean", "probability", "speech"):
            assert 0.001 < painted_share(page, lane) < 0.5, lane
        assert page.evaluate("played") > 1
    assert len(assert_equals_unbroken_run(page, pipeline, tmp_path)["speech"]) >= 2
    player = page.get_by_label("clean", exact=True)
    player.press("Space")
    eventually(lambda: player.evaluate("(audio) => audio.currentTime > 0.2"))
    assert all(url.removeprefix("blob:").startswith(page.url) for url in requests)


def test_a_dropped_file_has_its_phrases_found(page, visit, tmp_path):
    visit(pipeline := write_pipeline(tmp_path))
    send_at_once(page, SPEECH)
    outputs = assert_equals_unbroken_run(page, pipeline, tmp_path)
    for word, segment in zip(WORDS, outputs["speech"], strict=True):
        assert segment["start"] < word < segment["end"]
    assert len(outputs["clean"]) == soundfile.info(SPEECH).frames


@pytest.mark.parametrize("flags", [[], ["--frame=audio=320:320"]])
def test_a_model_alone_gives_its_scores(page, visit, flags):
    visit(VAD, *flags)
    send_at_once(page, SPEECH)
    scores = json.loads(saved(page, "Save results").read_text())["outputs"]["speech"]
    # Chromium divides positive samples by 32,767.
    np.testing.assert_allclose(np.ravel(scores), expected_speech(), atol=1e-3)


def test_a_model_of_int16s_range_gets_it_and_its_overlapped_blocks_are_audio(page, visit, tmp_path):
    model = write_model(
        tmp_path / "echo.onnx",
        """echo (float[1,160] x) => (float[1,160] y, float[1,1] peak) {
            y = Identity(x)
            peak = ReduceMax(x)
        }""",
    )
    visit(model, "--sample-rate=16000", "--unscaled", "--frame=x=160:160", "--overlap-add=y=160")
    send_at_once(page, SPEECH)
    sent, echo = (soundfile.read(saved(page, f"Save {name}.wav"))[0] for name in ("Input", "y"))
    np.testing.assert_array_equal(echo[: len(sent)], sent)
    peaks = json.loads(saved(page, "Save results").read_text())["outputs"]["peak"]
    assert np.max(peaks) == pytest.approx(32768 * sent.max())


def test_text_comes_as_it_is_said_and_stays_text(page, visit, tmp_path):
    folder = shutil.copytree(shared("transducer"), tmp_path / "words")
    tokens = (folder / "tokens.txt").read_text()
    (folder / "tokens.txt").write_text(re.sub(r"^sh ", "<b>sh</b> ", tokens, flags=re.M))
    visit(folder, "--recipe=transducer")
    drop(page, folder / "utterance_1.wav")
    expect(page.locator("#partial")).to_contain_text("<b>sh</b>")
    wait_until_done(page)
    (said,) = json.loads(saved(page, "Save results").read_text())["outputs"]["utterances"]
    assert "<b>sh</b>" in said["text"]
    expect(page.get_by_role("log")).to_contain_text(said["text"])
    expect(page.locator("#partial")).to_be_empty()


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_restart_of_the_server_changes_no_result(page, visit, tmp_path, ending):
    server = visit(pipeline := write_pipeline(tmp_path))
    with speak(page):
        eventually(lambda: server.metric(CHECKPOINTS) >= 2)
        server.process.send_signal(ending)
        server.process.wait()
        expect(page.locator("#status")).to_contain_text("Reconnecting")
        server = visit.again()
        expect(page.locator("#status")).to_contain_text("resumed")
        expect(page.locator("#events li").nth(1)).to_be_visible()
    assert server.metric('runnel_resumes_total{model="call"}') == 1
    assert_equals_unbroken_run(page, pipeline, tmp_path)


def test_stop_works_while_the_server_is_away(page, visit):
    server = visit(SPEECH_PIPELINE)
    page.get_by_role("button", name="Speak").click()
    eventually(lambda: server.metric('runnel_chunks_total{model="speech"}'))
    server.process.kill()
    expect(page.locator("#status")).to_contain_text("Reconnecting")
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_role("alert")).to_contain_text("before the server had answered")
    visit.again()
    send_at_once(page, SPEECH)


def test_a_token_and_a_file_by_keyboard_alone(page, visit, tmp_path):
    token = "a+token/with=odd.signs~~~???"
    (tmp_path / "tokens").write_text(f"{token}\n")
    sockets = []
    page.on("filechooser", lambda chooser: chooser.set_files(SPEECH))
    page.on("websocket", lambda socket: sockets.append(socket.url))
    server = visit(SPEECH_PIPELINE, "--token-file", tmp_path / "tokens", "--log-level=debug")
    expect(page.get_by_label("token")).to_be_focused()
    page.keyboard.type("a-wrong-token-it-is\n")
    expect(page.get_by_role("alert")).to_have_text("The server does not accept that token.")
    page.keyboard.type(f"{token}\n")
    expect(page.get_by_label("Model")).to_be_focused()
    for key in ("Tab", "Tab", "Tab", "Space", "Shift+Tab"):
        page.keyboard.press(key)
    page.keyboard.press("Enter")
    wait_until_done(page)
    expect(page.locator("#events li")).to_have_count(3)
    assert sockets and "token" not in "".join(sockets) and token not in server.log()


def test_the_microphone_works_under_a_name_over_tls(page, visit, tmp_path):
    certificate, key = certify(tmp_path, "site", certify(tmp_path, "authority"))
    flags = ["--tls-certificate", certificate, "--tls-key", key, "--http-origins=*"]
    visit(SPEECH_PIPELINE, *flags, site=f"https://{HOST_NAME}")
    with speak(page):
        expect(page.locator("#events li").first).to_contain_text("speech")


def test_what_cannot_work_is_said_plainly(page, visit, tmp_path):
    visit(SPEECH_PIPELINE, write_sum(tmp_path / "a_sum.onnx"), site=f"http://{HOST_NAME}")
    alert = page.get_by_role("alert")
    expect(page.get_by_label("Model")).to_have_value("speech")
    page.get_by_role("button", name="Speak").click()
    expect(alert).to_contain_text("only to pages on HTTPS or on localhost")
    (tmp_path / MARKUP).write_text("no sound")
    drop(page, tmp_path / MARKUP)
    expect(alert).to_have_text(f"{MARKUP} is not a recording that this browser can read.")
    soundfile.write(tmp_path / "long.flac", np.zeros(601 * 8000, np.int16), 8000)
    drop(page, tmp_path / "long.flac")
    expect(alert).to_contain_text("too long for this page")
    # On loopback with no token, the server trusts no name but localhost.
    drop(page, SPEECH)
    expect(alert).to_contain_text("allow them with --http-origins")
    page.get_by_label("Model").select_option("a_sum")
    expect(alert).to_contain_text("a_sum takes no audio: its input is x [1, 2]")
    expect(page.get_by_role("button", name="Speak")).to_be_disabled()


def test_a_long_name_of_markup_stays_text_and_fits_a_narrow_screen(page, visit, tmp_path):
    page.set_viewport_size({"width": 320, "height": 640})
    name = MARKUP + "x" * 80
    visit(shutil.copy(VAD, tmp_path / f"{name}.onnx"))
    expect(page.get_by_label("Model")).to_have_text(name)
    send_at_once(page, SPEECH)
    expect(page.locator("img")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 320
