"""With no store, a Triton sequence cannot move, so a drain goes on serving it."""

from contextlib import suppress

import pytest
from tritonclient.utils import InferenceServerException

from tests.support.server_process import eventually, serve
from tests.support.triton import StreamingCall, add, connect, refused, total, write_summing_model


@pytest.fixture
def model(tmp_path):
    return write_summing_model(tmp_path / "sum.onnx")


def test_live_sequences_go_on_to_their_ends_and_nothing_new_starts(model):
    with (
        serve(model, "--drain-timeout=1h") as server,
        connect(server) as client,
        StreamingCall(server) as call,
        StreamingCall(server) as call_with_none,
    ):
        add(client, 1, 1, start=True)
        call.add(10, 2, start=True)
        call_with_none.add(5, 9, start=True, end=True)
        server.process.terminate()
        assert "draining" in str(call_with_none.reply())
        for sequence, start in (1, True), (3, True), (3, False):
            with refused("UNAVAILABLE", "draining"):
                add(client, 1, sequence, start=start)
        call.send(1, 4, start=True)
        assert "draining" in str(call.reply())

        assert (add(client, 1, 1), call.add(10, 2), call.add(10, 2, end=True)) == (2, 20, 30)
        with StreamingCall(server) as later_call:
            assert (later_call.add(1, 1), later_call.add(1, 1, end=True)) == (3, 4)
            assert server.process.wait(60) == 0


def test_a_sequence_that_never_ends_is_cut_off_at_the_deadline(model):
    with serve(model, "--drain-timeout=1s") as server, StreamingCall(server) as call:
        totals = [call.add(1, 1, start=True)]
        server.process.terminate()

        def refusal():
            with suppress(InferenceServerException):  # The call has ended, and a reply says why.
                call.send(1, 1)
            if isinstance(reply := call.reply(), Exception):
                return reply
            totals.append(total(reply))

        assert "draining" in str(eventually(refusal))
        assert totals == [*range(1, len(totals) + 1)]
        assert server.process.wait(60) == 0
