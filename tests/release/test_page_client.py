"""runnel.js in a real Chromium, on real servers. The model sums all that it was sent."""

import json
import shutil
import signal
import sys
from contextlib import ExitStack

import numpy as np
import pytest

from tests.pipelines.calls import WORDS, at_rate, write_pipeline
from tests.release.support import SPEECH_PIPELINE, free_port, listening
from tests.support.command import write_model, write_sum
from tests.support.freezing import freeze
from tests.support.server_process import ROOT, eventually
from tests.support.web import serve_http

SETUP = """async () => {
    window.runnel = await import("./runnel.js");
    window.add = (value) => stream.send({x: [[value, value]]}).then(
        (result) => result.update ?? result.outputs.y[0][0], (error) => error.code);
    window.addOnes = (count) => Promise.all(Array.from({length: count}, () => add(1)));
}"""


@pytest.fixture(scope="module")
def site(start, tmp_path_factory):
    """The origin of a user's own site, which has a copy of the client."""
    folder, port = tmp_path_factory.mktemp("site"), free_port()
    shutil.copy(ROOT / "server/web/page/runnel.js", folder)
    start(sys.executable, "-m", "http.server", "--bind=127.0.0.1", "--directory", folder, port)
    eventually(lambda: listening(port))
    return f"http://127.0.0.1:{port}"


@pytest.fixture
def replica(page, site, tmp_path):
    page.goto(site)
    page.evaluate(SETUP)
    summing = write_sum(tmp_path / "sum.onnx")
    with ExitStack() as stack:

        def start(*flags, model=summing, origins=site):
            return stack.enter_context(serve_http(model, *flags, "--http-origins", origins))

        yield start


def open_stream(page, servers, model="sum", **options):
    urls = [f"http://{server.http_address}" for server in servers]
    page.evaluate("(all) => { window.stream = new runnel.Stream(...all); }", [urls, model, options])


def end(server, ending):
    if ending == signal.SIGSTOP:
        freeze(server.process)
    else:
        server.process.send_signal(ending)
        server.process.wait()


def write_doubled_sum(path):
    return write_model(
        path,
        """sum (float[1,2] x, float[1,2] state_in) => (float[1,2] y, float[1,2] state_out) {
            twice = Add(x, x)
            state_out = Add(state_in, twice)
            y = Identity(state_out)
        }""",
    )


@pytest.mark.parametrize("before", [3, 10, 27], ids=["no checkpoint", "at one", "past one"])
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP])
def test_it_moves_to_the_next_server_and_gives_each_result_once(page, replica, ending, before):
    first, second = replica(), replica()
    open_stream(page, [first, second], checkpointInterval=10, answerTimeoutMs=2000)
    totals = page.evaluate(f"addOnes({before})")
    end(first, ending)
    totals += page.evaluate("addOnes(40)")
    assert totals == list(range(1, before + 41))
    assert 40 <= second.metric('runnel_chunks_total{model="sum"}') <= 40 + 10
    assert page.evaluate("stream.close()") is None


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_audio_in_flight_and_the_close_outlive_a_server(page, replica, tmp_path, ending):
    pipeline = write_pipeline(tmp_path)
    first, second = replica(model=pipeline), replica(model=pipeline)
    page.expose_function("endServer", lambda: end(first, ending))
    call = """async (fatal) => {
        const packet = (n) => Int16Array.from({length: 160}, (_, i) => 9000 * Math.sin(n * i));
        const sent = Array.from({length: 2500}, (_, n) => stream.send(packet(n)));
        if (fatal) await sent[20].then(() => endServer());
        const results = await Promise.all([...sent, stream.close()]);
        return JSON.stringify(results.map(
            ({sequence, outputs}) => [sequence, outputs.probability, [...outputs.clean]]));
    }"""
    options = {"encoding": "pcm16", "sampleRate": 8000, "checkpointInterval": 7}
    open_stream(page, [second], "call", **options)
    unbroken = page.evaluate(call, False)
    assert sum(len(clean) for _, _, clean in json.loads(unbroken)) == 2500 * 160
    open_stream(page, [first, second], "call", **options)
    assert page.evaluate(call, True) == unbroken
    assert second.metric('runnel_resumes_total{model="call"}') == 1


def test_the_manuals_example_finds_the_phrases(page, replica):
    server = replica(model=SPEECH_PIPELINE)
    example = (ROOT / "docs/http.md").read_text().split("```js\n")[1].split("```")[0]
    body = example.split("\n", 1)[1].replace("127.0.0.1:8000", server.http_address)
    segments = page.evaluate(
        f"""async (samples) => {{
            const [{{Stream}}, segments] = [runnel, []];
            const console = {{log: (segment) => segments.push(segment)}};
            const packets = JSON.parse(samples).map((packet) => Float32Array.from(packet));
            {body}
            return segments;
        }}""",
        json.dumps([packet.tolist() for packet in np.array_split(at_rate(48000), 100)]),
    )
    for word, segment in zip(WORDS, segments, strict=True):
        assert segment["start"] < word < segment["end"]


def test_a_refused_message_changes_nothing_and_is_not_sent_again(page, replica):
    first, second = replica(), replica()
    open_stream(page, [first, second], checkpointInterval=4)
    sent = page.evaluate("Promise.all([1, 'text', 1, 1, 1, 'text', 1].map(add))")
    assert sent == [1, "INVALID_ARGUMENT", 2, 3, 4, "INVALID_ARGUMENT", 5]
    end(first, signal.SIGKILL)
    assert page.evaluate("add(1)") == 6
    page.evaluate("stream.reset()")
    assert page.evaluate("add(1)") == 1
    page.evaluate("stream.close()")
    assert page.evaluate("add(1)") == "FAILED_PRECONDITION"


def test_it_takes_new_weights_only_when_no_server_has_its_own(page, replica, tmp_path):
    first, same = replica(), replica()
    other = replica("--on-update=keep", model=write_doubled_sum(tmp_path / "new/sum.onnx"))
    open_stream(page, [first, other, same], checkpointInterval=4)
    page.evaluate("addOnes(6)")
    end(first, signal.SIGKILL)
    assert page.evaluate("addOnes(2)") == [7, 8]
    end(same, signal.SIGTERM)
    assert page.evaluate("addOnes(3)") == ["keep", 12, 14]


def test_a_stream_that_was_closed_as_idle_goes_on(page, replica):
    server = replica("--limits-idle-timeout=200ms")
    open_stream(page, [server])
    assert page.evaluate("add(1)") == 1
    eventually(lambda: server.metric('runnel_handbacks_total{model="sum",reason="idle"}'))
    assert page.evaluate("add(1)") == 2


def test_with_no_server_the_journal_is_bounded_and_attempts_slow_down_and_end(page, replica):
    server = replica()
    open_stream(page, [server], backlog=5, resumeTimeoutMs=2000)
    assert page.evaluate("add(1)") == 1
    attempts = []
    page.on("websocket", attempts.append)
    end(server, signal.SIGKILL)
    assert page.evaluate("addOnes(7)") == ["UNAVAILABLE"] * 5 + ["RESOURCE_EXHAUSTED"] * 2
    assert 1 <= len(attempts) <= 9


def test_what_no_retry_can_mend_fails_at_once(page, replica, tmp_path):
    (tmp_path / "tokens").write_text("the-only-good-token\n")
    server = replica("--token-file", tmp_path / "tokens", "--limits-message-bytes=64KiB")
    attempts = []
    page.on("websocket", attempts.append)
    open_stream(page, [server], token="some-other-token")
    assert page.evaluate("add(1)") == "UNAUTHENTICATED"
    open_stream(page, [server], "absent", token="the-only-good-token")
    assert page.evaluate("add(1)") == "NOT_FOUND"
    open_stream(page, [server], token="the-only-good-token")
    assert page.evaluate("add('x'.repeat(100000))") == "OUT_OF_RANGE"
    assert len(attempts) == 3


def test_an_origin_that_is_not_allowed_is_named_as_a_likely_cause(page, replica):
    open_stream(page, [replica(origins="https://elsewhere.example")], resumeTimeoutMs=200)
    assert "origin" in page.evaluate("stream.reset().catch((error) => error.message)")
