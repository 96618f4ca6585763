"""What the native API offers a client whose replicas differ."""

import signal
import time

import grpc
import pytest

from runnel.v1 import runnel_pb2 as pb
from tests.support.command import write_model
from tests.support.raw_call import raw_call, resuming, total
from tests.support.server_process import eventually, serve
from tests.support.triton import write_summing_model

CODES = {code.name: code.value[0] for code in grpc.StatusCode}


@pytest.fixture
def old(tmp_path):
    return write_summing_model(tmp_path / "old/sum.onnx")


@pytest.fixture
def new(tmp_path):
    return write_summing_model(tmp_path / "new/sum.onnx", weight=10)


def start(call, **options):
    """Adds 1, and returns the checkpoint after it."""
    call.ask("opened", open=pb.Open(model="sum", **options))
    call.add(0, 1)
    return call.ask("checkpoint", take_checkpoint={})


@pytest.fixture
def checkpoint(old):
    with serve(old) as server, raw_call(server) as call:
        return start(call)


def reload(server):
    before = server.metric("runnel_reloads_total")
    server.process.send_signal(signal.SIGHUP)
    eventually(lambda: server.metric("runnel_reloads_total") > before)


def test_other_flags_are_a_move_and_opened_tells_of_them(old, checkpoint):
    flags = ["--output=echo", "--output=total", "--on-update=fail"]
    with serve(old, *flags) as server, raw_call(server) as call:
        refusal = call.ask("closed", open=resuming(checkpoint, pb.ACCEPT_UNSPECIFIED))
        assert (refusal.code, refusal.on_update) == (CODES["FAILED_PRECONDITION"], 0)
        opened = call.ask("opened", open=resuming(checkpoint, pb.ACCEPT_SAME_WEIGHTS))
        assert [output.name for output in opened.model.outputs] == ["echo", "total"]
        result = call.add(1, 2)
        assert (total(result), result.update, opened.update) == (3, 0, 0)


def test_streams_of_one_call_are_each_told_of_their_own_model(old):
    config = old.with_name("runnel.yaml")
    orders = [["echo", "total"], ["total", "echo"], ["total"], ["echo"]]
    config.write_text("models: [sum.onnx]")
    with serve("--config", config, "--reload-interval=0") as server, raw_call(server) as call:
        for stream, outputs in enumerate(orders):
            config.write_text(f"models: [{{path: sum.onnx, output: {outputs}}}]")
            reload(server)
            opened = call.ask("opened", stream, open=pb.Open(model="sum"))
            assert [output.name for output in opened.model.outputs] == outputs


def test_a_live_stream_takes_its_state_to_another_pinned_value_but_a_checkpoint_does_not(tmp_path):
    model = write_model(
        tmp_path / "sum.onnx",
        """sum (float[1,2] x, float gain, float[1,2] state_in)
            => (float[1,2] total, float[1,2] state_out) {
            state_out = Add(state_in, x)
            total = Mul(state_out, gain)
        }""",
    )
    with serve(model, "--set=gain=1") as server, raw_call(server) as call:
        checkpoint = start(call)
    with serve(model, "--set=gain=2") as server, raw_call(server) as call:
        by_hand = call.ask("closed", open=pb.Open(model="sum", checkpoint=checkpoint.data))
        assert by_hand.code == CODES["FAILED_PRECONDITION"]
        call.ask("opened", open=resuming(checkpoint, pb.ACCEPT_SAME_WEIGHTS))
        assert total(call.add(1, 2)) == 6
    with serve(model) as server, raw_call(server) as call:
        refusal = call.ask("closed", open=resuming(checkpoint, pb.ACCEPT_UPDATE, 1))
        assert refusal.on_update == pb.ON_UPDATE_FAIL and "needs input 'gain'" in refusal.message


@pytest.mark.parametrize("replayed", [0, 2])
@pytest.mark.parametrize("policy", ["restart", "keep"])
def test_an_update_needs_consent_and_is_told_once(new, checkpoint, policy, replayed):
    update = pb.OnUpdate.Value(f"ON_UPDATE_{policy.upper()}")
    flags = ["--on-update=keep"] if policy == "keep" else []
    first = 1 + replayed
    with serve(new, *flags) as server, raw_call(server) as call:
        by_hand = call.ask("closed", open=pb.Open(model="sum", checkpoint=checkpoint.data))
        assert (by_hand.code, by_hand.on_update) == (CODES["FAILED_PRECONDITION"], 0)
        offer = call.ask("closed", open=resuming(checkpoint, pb.ACCEPT_SAME_WEIGHTS))
        assert (offer.code, offer.on_update) == (CODES["FAILED_PRECONDITION"], update)
        early = call.ask("closed", open=resuming(checkpoint, pb.ACCEPT_UPDATE, 0))
        assert early.code == CODES["INVALID_ARGUMENT"]

        opened = call.ask("opened", open=resuming(checkpoint, pb.ACCEPT_UPDATE, first))
        assert (opened.update, opened.next_sequence) == (update, 1)
        assert not any(call.add(sequence, 1).update for sequence in range(1, first))
        assert call.expect("checkpoint").next_sequence == first
        kept = first if policy == "keep" else 0
        results = [call.add(first + i, 5) for i in range(2)]
        assert [(r.position, total(r), r.update) for r in results] == [
            (first, 10 * (kept + 5), update),
            (first + 1, 10 * (kept + 10), 0),
        ]
        assert server.metric(f'runnel_updates_total{{model="sum",outcome="{policy}"}}') == 1


def test_fail_is_a_key_of_the_configuration_and_gives_the_reason(new, checkpoint, tmp_path):
    config = tmp_path / "runnel.yaml"
    config.write_text(f"models: [{{path: {new}, on_update: fail}}]")
    with serve("--config", config) as server, raw_call(server) as call:
        refusal = call.ask("closed", open=resuming(checkpoint, pb.ACCEPT_UPDATE, 1))
        assert refusal.on_update == pb.ON_UPDATE_FAIL
        assert "other weights" in refusal.message and "on_update is 'fail'" in refusal.message


def test_only_a_replica_whose_model_would_do_says_that_it_is_full(old, new, checkpoint):
    for model, code in (old, "RESOURCE_EXHAUSTED"), (new, "FAILED_PRECONDITION"):
        with serve(model, "--limits-streams=1") as server, raw_call(server) as call:
            start(call)
            refusal = call.ask("closed", 1, open=resuming(checkpoint, pb.ACCEPT_SAME_WEIGHTS))
            assert refusal.code == CODES[code]


def test_checkpoints_find_a_model_that_a_reload_has_replaced_or_removed(old):
    write_summing_model(old.with_name("other.onnx"))
    with serve(old.parent, "--reload-interval=0") as server, raw_call(server) as call:
        checkpoint = start(call)
        call.ask("closed", close={})
        for stream, change in enumerate([lambda: write_summing_model(old, 10), old.unlink], 1):
            change()
            reload(server)
            call.ask("opened", stream, open=resuming(checkpoint, pb.ACCEPT_UNSPECIFIED))
            assert total(call.add(1, 2, stream)) == 3
        assert call.ask("closed", 3, open=pb.Open(model="sum")).code == CODES["NOT_FOUND"]


def test_a_replaced_model_goes_after_its_last_stream(old):
    with serve(old, "--reload-interval=0", "--keep-replaced=0") as server, raw_call(server) as call:
        checkpoint = start(call)
        write_summing_model(old, 10)
        reload(server)
        time.sleep(1.5)  # Past a sweep, which must spare what a stream uses.
        reopen = resuming(checkpoint, pb.ACCEPT_UPDATE, 1)

        def is_update():
            with raw_call(server) as trial:
                return trial.ask("opened", open=reopen).update

        assert not is_update()
        call.ask("closed", close={})
        eventually(is_update)


def test_a_drain_gives_notice_and_ends_when_the_last_stream_has_moved(old):
    with serve(old, "--drain-timeout=1h") as server, raw_call(server) as call:
        checkpoint = start(call, wants_notice=True)
        server.process.terminate()
        assert call.expect("notice").code == CODES["UNAVAILABLE"]
        assert [total(call.add(sequence, 1)) for sequence in range(1, 100)] == [*range(2, 101)]
        refusal = call.ask("closed", 1, open=resuming(checkpoint, pb.ACCEPT_UPDATE, 1))
        assert (refusal.code, refusal.on_update) == (CODES["UNAVAILABLE"], 0)
        assert server.metric('runnel_notices_total{model="sum",reason="drain"}') == 1
        assert call.ask("closed", close={"discard": True}).code == CODES["CANCELLED"]
        assert server.process.wait(60) == 0


def test_a_stream_that_stays_gets_its_checkpoint_at_the_deadline(old):
    with serve(old, "--drain-timeout=2s") as server, raw_call(server) as call:
        start(call, wants_notice=True)
        began = time.monotonic()
        server.process.terminate()
        call.expect("notice")
        closed = call.expect("closed")
        assert time.monotonic() - began >= 2
        assert (closed.code, closed.checkpoint.next_sequence) == (CODES["UNAVAILABLE"], 1)
        assert server.process.wait(60) == 0


def test_a_stream_that_falls_idle_does_not_hold_up_a_drain(old):
    flags = ["--drain-timeout=1h", "--limits-idle-timeout=2s"]
    with serve(old, *flags) as server, raw_call(server) as call:
        call.ask("opened", open=pb.Open(model="sum", wants_notice=True))
        server.process.terminate()
        assert server.process.wait(60) == 0


def send_pieces(call, stream, data, size):
    for offset in range(0, len(data), size):
        piece = {"total_bytes": len(data), "offset": offset, "data": data[offset : offset + size]}
        call.send(stream, open_piece=piece)


def test_a_state_larger_than_a_message_resumes_beside_other_streams(old):
    width = 5 << 20
    write_model(
        old.with_name("wide.onnx"),
        f"""wide (float[1,2] x, float[{width // 2},2] state_in)
            => (float[1,2] total, float[{width // 2},2] state_out) {{
            state_out = Add(state_in, x)
            total = ReduceMax<axes = [0]>(state_out)
        }}""",
    )
    with serve(old.parent) as server, raw_call(server) as call:
        start(call)
        limit = call.ask("opened", 1, open=pb.Open(model="wide")).max_message_bytes
        call.add(0, 3, stream=1)
        checkpoint = call.ask("closed", 1, close={"checkpoint": True}).checkpoint
        assert len(checkpoint.data) > limit
        reopen = resuming(checkpoint, pb.ACCEPT_UNSPECIFIED, model="wide")
        send_pieces(call, 2, reopen.SerializeToString(), 1 << 20)
        assert call.expect("opened").next_sequence == 1
        assert (total(call.add(1, 4, stream=2)), total(call.add(1, 1))) == (7, 2)
        eventually(lambda: server.metric("runnel_queued_bytes") == 0)


def test_bad_pieces_end_only_their_own_stream(old):
    with serve(old, "--limits-queued-bytes=1MiB") as server, raw_call(server) as call:
        start(call)

        def code(stream, **piece):
            return call.ask("closed", stream, open_piece=piece).code

        assert code(1, total_bytes=1 << 40) == CODES["OUT_OF_RANGE"]
        late = {"total_bytes": 1 << 40, "offset": 1}
        assert call.ask("failure", 1, open_piece=late).code == CODES["NOT_FOUND"]
        assert call.ask("failure", open_piece={}).code == CODES["ALREADY_EXISTS"]
        assert code(2, total_bytes=1, data=b"ab") == CODES["INVALID_ARGUMENT"]
        assert code(3, total_bytes=2, data=b"\xff\xff") == CODES["INVALID_ARGUMENT"]
        call.send(4, open_piece={"total_bytes": 9, "data": b"a"})
        assert code(4, total_bytes=9, offset=2, data=b"b") == CODES["INVALID_ARGUMENT"]

        # Unfinished Opens fill only their own share.
        most = {"total_bytes": 500_000, "data": bytes(300_000)}
        call.send(5, open_piece=most)
        assert code(6, **most) == CODES["RESOURCE_EXHAUSTED"]
        call.ask("opened", 7, open=pb.Open(model="sum"))
        assert call.ask("closed", 5, close={}).code == CODES["CANCELLED"]
        call.send(8, open_piece=most)
        assert total(call.add(1, 1)) == 2
        call.stop()
        eventually(lambda: server.metric("runnel_queued_bytes") == 0)
