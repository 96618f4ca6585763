"""What a caller that cannot wait gets from the Python client."""

import asyncio

import pytest

import runnel


def test_a_chunk_past_its_deadline_fails_alone_and_still_runs(fleet):
    with runnel.connect(fleet.start(0).address) as client:
        stream = client.stream("counter", chunk_timeout=0.3, max_ahead=1)
        fleet.freeze(0)
        for _ in range(3):
            with pytest.raises(runnel.DeadlineExceededError, match=r"0\.3 s"):
                stream.send([1])
        fleet.thaw(0)
        sent, result = send_until_answered(stream)
        assert result.position + 1 == result["y"] == 3 + sent


def send_until_answered(stream):
    sent = 1
    while (answer := stream.submit([1])).exception():
        sent += 1
    return sent, answer.result()[0]


def test_a_restart_is_told_even_if_its_first_result_was_late(fleet):
    with runnel.connect(fleet.start(0).address) as client:
        stream = client.stream("counter", chunk_timeout=0.3)
        send_until_answered(stream)
        fleet.crash(0)
        with pytest.raises(TimeoutError):
            stream.send([1])
        fleet.start(0, weight=2, outputs="u, y")
        sent, result = send_until_answered(stream)
        assert (result.update, result["y"]) == ("restart", 2 * (1 + sent))
        assert [output.name for output in stream.model.outputs] == ["u", "y"]
        assert send_until_answered(stream)[1].update is None


def test_late_chunks_cannot_pile_up_without_end(fleet):
    with runnel.connect(fleet.start(0).address) as client:
        stream = client.stream("counter", chunk_timeout=0.01)
        fleet.freeze(0)
        with pytest.raises(runnel.UnavailableError, match="past their deadline"):
            for _ in range(2000):
                stream.submit([1])


def test_new_streams_open_while_a_replica_is_frozen(fleet):
    fleet.start(0)
    fleet.start(1)
    with runnel.connect(fleet.addresses[:2]) as client:
        fleet.freeze(0)
        streams = [client.stream("counter", initial_state={"state_in": [i]}) for i in range(10)]
        assert [stream.send([1])[0]["y"] for stream in streams] == list(range(1, 11))
        with pytest.raises(runnel.NotFoundError):
            client.describe("absent")


def test_async_map_yields_a_result_before_the_next_chunk_comes(fleet):
    async def main():
        heard = asyncio.Queue()

        async def conversation():
            yield [1]
            for _ in range(4):
                yield await heard.get()
            yield [100]
            raise KeyError("the source's own")

        totals = []
        async with runnel.aio.connect(address) as client, client.stream("counter") as stream:
            with pytest.raises(KeyError):
                async for result in stream.map(conversation()):
                    totals.append(result["y"].item())
                    heard.put_nowait(result["y"])
        return totals

    address = fleet.start(0).address
    assert asyncio.run(asyncio.wait_for(main(), 60)) == [1, 2, 4, 8, 16, 116]
