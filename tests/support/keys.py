"""Short ways to send events to the summing model, and a fleet of keys that meets trouble."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np

import runnel
from tests.support.command import runnel as command
from tests.support.command import save, write_gru
from tests.support.redis import Redis, Relay
from tests.support.server_process import serve

STEPS = 6


def send(keyed, *events):
    """Each is (key, value) or (key, value, offset). Returns totals, or else outcomes."""
    keys, values, *offsets = zip(*events, strict=True)
    rows = np.float32(values)[:, None].repeat(2, 1)
    results = keyed.send(keys, rows, offsets=offsets[0] if offsets else None)
    return [result["total"][0, 0] if result.applied else result.outcome for result in results]


def outcomes(keyed, *keys):
    return [result.outcome for result in keyed.send(keys, np.ones((len(keys), 2)))]


def drive_fleet(folder, count, batch):
    """Sends `count` keys' events through two replicas, which race, a kill and a failover.

    Checks each result and each final state against one unbroken run. Returns what it counted.
    """
    model = write_gru(folder / "gru.onnx")
    inputs = np.random.default_rng(0).normal(size=(count, STEPS, 1, 1, 4)).astype(np.float32)
    command("run", model, "--input", f"x={save(folder / 'x.npy', inputs)}", "--out", folder)
    expected = np.load(folder / "y.npy")
    names = np.array([f"pump/{index}" for index in range(count)])
    given = np.zeros((count, STEPS), int)
    counted = threading.Lock()

    def deliver(keyed, keys, step):
        """Two new events for each key, with a repeat and a stale one of other contents between."""
        steps = np.repeat([step, step, step - 1, step + 1], len(keys))
        keys = np.tile(keys, 4)
        chunks, stale = inputs[keys, steps], steps < step
        chunks[stale] += 1
        results = keyed.send(names[keys], chunks, offsets=steps * 10)
        assert {result.outcome for result in results} <= {"started", "applied", "late"}
        applied = np.array([result.applied for result in results])
        assert not (applied & stale).any()
        keys, steps = keys[applied], steps[applied]
        results = [result for result in results if result.applied]
        assert [result.position for result in results] == steps.tolist()
        assert b"".join(r.value.tobytes() for r in results) == expected[keys, steps].tobytes()
        with counted:
            np.add.at(given, (keys, steps), 1)

    with ExitStack() as stack:
        primary, standby = (stack.enter_context(Redis(folder)) for _ in range(2))
        standby.follow(primary)
        address = stack.enter_context(Relay(primary))
        flags = [model, "--store", address.url, "--store-timeout", "30s"]
        servers = [stack.enter_context(serve(*flags, "--listen", f"127.0.0.{n}:0")) for n in (2, 3)]
        # The first worker has a replica to itself, and so must wait for it to come back.
        places = [servers[0].address, servers[1].address, [each.address for each in servers]]
        workers = [stack.enter_context(runnel.connect(place)).keyed("gru") for place in places]
        pool = stack.enter_context(ThreadPoolExecutor(2 * len(workers)))

        def kill():
            servers[0].process.kill()
            servers[0].process.wait()
            servers[0] = stack.enter_context(serve(*flags, "--listen", servers[0].address))

        def fail_over():
            primary.fail_over(standby)
            address.redis = standby

        for step, trouble in zip(range(0, STEPS, 2), [None, kill, fail_over], strict=True):
            parts = np.array_split(np.random.default_rng(step).permutation(count), count // batch)
            # Each part goes through two workers at once.
            sent = [
                pool.submit(deliver, workers[(index + twin) % len(workers)], part, step)
                for index, part in enumerate(parts)
                for twin in range(2)
            ]
            if trouble:
                sent[len(sent) // 8].result()
                trouble()
                assert not sent[-1].done(), "the trouble came too late to meet any request"
            for each in sent:
                each.result()

        states = workers[0].get(names)
        assert workers[1].list() == sorted(names)
        assert standby.info("role") == "master"
        assert [server.metric("runnel_store_losses_total") for server in servers] == [0, 0]
        failures = sum(server.metric("runnel_store_failures_total") for server in servers)

    assert {(state.offset, state.position) for state in states.values()} == {
        (10 * STEPS - 10, STEPS)
    }
    final = np.array([next(iter(states[name].state.values())) for name in names])
    assert final.tobytes() == expected[:, -1].tobytes()
    assert given.max() == 1
    # Only requests that the kill or the failover caught in flight lose their results.
    assert (given == 0).sum() <= 2 * (2 * len(workers)) * (2 * batch)
    assert failures > 0
    return {"events": given.size, "results": int(given.sum()), "store failures": int(failures)}
