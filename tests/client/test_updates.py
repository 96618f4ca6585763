"""Both clients among replicas that differ in their weights, outputs or limits."""

import re

import numpy as np
import pytest

from runnel import connect
from tests.client.fleet import STREAMS, write_counter
from tests.client.senders import LIBRARIES
from tests.support.command import runnel, save
from tests.support.server_process import eventually

BOTH = pytest.mark.parametrize("library", LIBRARIES)
RESUMES = 'runnel_resumes_total{model="counter"}'


@BOTH
@pytest.mark.parametrize(("outputs", "names"), [("z, y", {"yz"}), ("u, z, y", {"yz", "uyz"})])
def test_results_are_read_as_their_own_replica_describes_them(library, outputs, names, fleet):
    fleet.start(0)
    fleet.start(1, outputs=outputs)
    # Where a replica is slow to connect, all of a few streams could go to the other.
    counts = fleet.send(library, streams=60)
    counts.take(5)
    assert fleet.load(0) > 0 and fleet.load(1) > 0
    assert counts.names == names


@pytest.mark.parametrize("first", ["z, y", "u, z, y"])
def test_files_hold_the_outputs_that_all_replicas_have(first, fleet):
    fleet.start(0, outputs=first)
    fleet.start(1)
    file = save(fleet.folder / "x.npy", np.ones((STREAMS, 5, 1), np.float32))
    out = fleet.folder / "out"
    done = runnel("stream", ",".join(fleet.addresses), "counter", f"--input=x={file}", "--out", out)
    assert sorted(path.name for path in out.iterdir()) == ["y.npy", "z.npy"]
    np.testing.assert_array_equal(np.load(out / "y.npy"), np.load(file).cumsum(axis=1))
    np.testing.assert_array_equal(np.load(out / "z.npy"), -np.load(out / "y.npy"))
    assert ("'u'" in done.stderr) == ("u" in first)


@BOTH
def test_a_stream_takes_its_state_to_a_replica_with_other_outputs_only_when_it_must(library, fleet):
    fleet.start(0, "--output=y", "--output=z", outputs="y, z, u")
    counts = fleet.send(library)
    counts.take()
    fleet.start(1, "--output=u", "--output=y", outputs="y, z, u")
    counts.take(150)
    assert (fleet.load(0), counts.names) == (STREAMS, {"yz"})
    fleet.servers[0].process.terminate()
    counts.until(lambda: fleet.load(1) == STREAMS and "uy" in counts.names)
    counts.take(5)
    assert not counts.updates


@BOTH
def test_balancing_leaves_streams_where_their_weights_are(library, fleet):
    first = fleet.start(0)
    counts = fleet.send(library)
    counts.take()
    write_counter(fleet.folder / "1/counter.onnx", weight=2)
    fleet.start(1, weight=2)
    counts.take(150)
    assert (fleet.load(0), first.metric(RESUMES)) == (STREAMS, 0)
    fleet.start(2)
    counts.until(lambda: fleet.load(2) == STREAMS / 2)
    counts.take(20)
    assert not counts.updates
    assert re.search(
        f"moved from {first.address} to {fleet.addresses[2]}: to spread", counts.stop()
    )


@BOTH
def test_a_drain_serves_on_until_a_replica_has_the_weights(library, fleet):
    first = fleet.start(0, "--drain-timeout=10m")
    counts = fleet.send(library)
    counts.take()
    fleet.start(1, weight=2)
    first.process.terminate()
    counts.take(100)
    assert (fleet.load(0), fleet.load(1)) == (STREAMS, 0)
    fleet.start(2)
    counts.until(lambda: first.process.poll() == 0)
    counts.take(5)
    assert fleet.load(2) == STREAMS and not counts.updates


@BOTH
@pytest.mark.parametrize("policy", ["restart", "keep"])
@pytest.mark.parametrize("fate", ["crash", "deadline", "freeze"])
def test_with_its_weights_gone_a_stream_is_updated_and_says_so_once(library, policy, fate, fleet):
    first = fleet.start(0, "--drain-timeout=500ms")
    counts = fleet.send(library)
    counts.take(40)
    flags = [] if policy == "restart" else [f"--on-update={policy}"]
    fleet.start(1, *flags, weight=3, outputs="u, y")
    if fate == "deadline":
        first.process.terminate()
    else:
        getattr(fleet, fate)(0)
    counts.until(lambda: counts.weights == [3] * STREAMS)
    fleet.start(2, *flags, weight=3, outputs="u, y")
    fleet.crash(1)
    counts.until(lambda: fleet.load(2) == STREAMS)
    counts.take(20)
    assert counts.updates == {policy: STREAMS}
    log = counts.stop()
    assert re.search(r"\d+ streams? (restarted with|took state to) a new model", log)
    if library == "cpp":
        reported = re.findall(r"stream (\d+) .* at position \d+", log)
        assert sorted(map(int, reported)) == list(range(STREAMS))


@BOTH
def test_no_stream_restarts_while_a_replica_that_has_just_started_has_its_weights(library, fleet):
    fleet.start(0)
    counts = fleet.send(library)
    counts.take()
    fleet.start(1, weight=2)
    # By now the client dials the third address only every other second.
    counts.take(160)
    fleet.start(2)
    fleet.crash(0)
    counts.until(lambda: fleet.load(2) == STREAMS)
    counts.take(20)
    assert not counts.updates


@BOTH
@pytest.mark.parametrize(("server", "client"), [(["--on-update=fail"], []), ([], ["--no-restart"])])
def test_a_stream_that_may_not_restart_ends_at_once_with_the_reason(library, server, client, fleet):
    fleet.start(0)
    counts = fleet.send(library, *client)
    counts.take()
    fleet.start(1, *server, weight=2)
    fleet.crash(0)
    log = counts.failure()
    assert "weights" in log and "no server resumed" not in log
    assert not counts.updates


@BOTH
@pytest.mark.parametrize(("floats", "limit"), [(5 << 20, "16MiB"), (20_000, "4096")])
def test_a_state_larger_than_a_message_resumes(library, floats, limit, fleet):
    fleet.start(0, state=floats)
    counts = fleet.send(library, streams=2, rate=10)
    counts.take(3)
    second = fleet.start(1, f"--limits-message-bytes={limit}", state=floats)
    fleet.crash(0)
    counts.until(lambda: fleet.load(1) == 2)
    counts.take(3)
    assert second.metric(RESUMES) == 2 and f"lost {second.address}" not in counts.stop()


@BOTH
def test_streams_that_wait_for_a_full_replica_all_get_in_once_it_has_room(library, fleet):

    full = fleet.start(1, f"--limits-streams={STREAMS}")
    refusals = 'runnel_rejections_total{model="counter",reason="stream_limit"}'
    with connect(full.address) as other:
        occupants = [other.stream("counter") for _ in range(STREAMS)]
        fleet.start(0)
        counts = fleet.send(library)
        counts.take()
        fleet.start(2, weight=2)
        fleet.crash(0)
        before = full.metric(refusals)
        eventually(lambda: full.metric(refusals) > before + STREAMS + 60)
        occupants.clear()
        counts.take(60)
    assert fleet.load(1) == STREAMS and not counts.updates
