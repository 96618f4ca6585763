"""Redis as it is really run: its policies, limits, users, TLS and losses."""

import hashlib
import socket
from contextlib import ExitStack

import numpy as np
import pytest

import runnel
from tests.support import triton
from tests.support.certificates import certify
from tests.support.keys import outcomes, send
from tests.support.redis import PASSWORD, Redis, Relay, free_port
from tests.support.server_process import ROOT, eventually, serve

FIXTURES = ROOT / "tests/pipeline/fixtures"


def test_a_key_is_readable_there_and_a_request_reads_its_keys_at_once(replica, redis):
    keyed = replica("--store", redis.url).keyed
    send(keyed, ("pump 7/é", 1))
    assert redis.run("keys", "runnel:key:*") == "runnel:key:sum::pump 7/é"
    assert redis.run("ttl", "runnel:key:sum::pump 7/é") == "-1"
    redis.run("config", "resetstat")
    outcomes(keyed, *range(1000))
    assert redis.info("cmdstat_mget").startswith("calls=1,")
    send(replica("--store", redis.url, "--key-expiry", "90d").keyed, ("a", 1))
    assert 89 < int(redis.run("ttl", "runnel:key:sum::a")) / 86400 <= 90


def test_a_damaged_key_fails_alone_and_can_start_anew(replica, redis):
    keyed = replica("--store", redis.url).keyed
    send(keyed, ("a", 1), ("b", 1))
    redis.run("setrange", "runnel:key:sum::a", "45", "!")
    damaged, whole = keyed.send(["a", "b"], np.ones((2, 2)))
    assert isinstance(damaged.error, runnel.DataLossError) and whole.applied
    keyed.set({"a": {}})
    assert send(keyed, ("a", 5)) == [5]


def test_a_write_whose_reply_is_lost_is_not_applied_twice(replica, redis):
    with Relay(redis) as relay:
        keyed = replica("--store", relay.url).keyed
        relay.lose_reply_to = b"return swap("
        assert send(keyed, ("a", 1, 1)) == ["late"]
        # With no offset, it must not go again.
        relay.lose_reply_to = b"return swap("
        with pytest.raises(runnel.UnavailableError):
            send(keyed, ("a", 10))
        assert send(keyed, ("a", 100, 2)) == [111]


def test_a_request_that_redis_takes_only_part_of_applies_each_event_once(replica, redis):
    keyed = replica("--store", redis.url, connect_timeout=0.1).keyed
    keys = [f"{index:0200}" for index in range(20_000)]
    redis.run("config", "set", "maxmemory", str(int(redis.info("used_memory")) + (3 << 20)))
    results = keyed.send(keys, np.ones((len(keys), 2)))
    assert {result.outcome for result in results} == {"started", "failed"}
    assert keyed.list() == [result.key for result in results if result.applied]


def test_a_flush_is_told_once_and_counted(replica, redis):
    server = replica("--store", redis.url)
    send(server.keyed, ("a", 1, 1))
    redis.run("flushall")
    with pytest.raises(runnel.DataLossError, match="Redis was emptied"):
        send(server.keyed, ("a", 1, 2))
    assert outcomes(server.keyed, "a") == ["started"]
    assert server.metric("runnel_store_losses_total") == 1
    assert "it was flushed" in server.log()


def test_a_policy_that_can_evict_is_refused_by_name(replica, redis):
    server = replica("--store", redis.url, resume_timeout=0)
    send(server.keyed, ("a", 1))
    redis.run("config", "set", "maxmemory-policy", "volatile-lru")
    with pytest.raises(RuntimeError, match=r"maxmemory-policy is volatile-lru.*noeviction"):
        replica("--store", redis.url)
    eventually(lambda: "volatile-lru" in server.log())
    with pytest.raises(runnel.UnavailableError, match="volatile-lru"):
        eventually(lambda: not server.keyed.get("a"))
    redis.run("config", "set", "maxmemory-policy", "noeviction")
    assert send(server.keyed, ("a", 1)) == [2]


def test_a_full_redis_refuses_events_and_still_lets_keys_go(replica, redis):
    keyed = replica("--store", redis.url, connect_timeout=0.3).keyed
    send(keyed, ("a", 1), ("b", 1))
    redis.run("config", "set", "maxmemory", "1")
    with pytest.raises(runnel.OverloadedError, match="maxmemory"):
        send(keyed, ("a", 1))
    assert (keyed.get("a")["a"].position, keyed.delete("b")) == (1, 1)


def test_too_many_clients_is_not_blamed_on_the_password(replica, tmp_path):
    with Redis(tmp_path, "--maxclients", "4") as redis, ExitStack() as others:
        for _ in range(4):
            others.enter_context(socket.create_connection(("127.0.0.1", redis.port)))
        server = replica("--store", redis.url)
        eventually(lambda: "max number of clients" in server.log())
        assert "password" not in server.log().replace(str(tmp_path), "")
        others.close()
        assert send(server.keyed, ("a", 1, 1)) == [1]


def test_a_user_with_only_the_commands_that_the_manual_lists_will_do(replica, redis):
    manual = (ROOT / "docs/operations.md").read_text().splitlines()
    rules = next(line for line in manual if line.startswith("ACL SETUSER")).split()[3:]
    assert "+select" not in rules
    url = f"redis://runnel:PASSWORD@127.0.0.1:{redis.port}"
    for withheld in [], ["-info"]:
        assert redis.run("acl", "setuser", "runnel", "reset", *rules, *withheld) == "OK"
        server = replica("--store", url)
        assert ("does not show its maxmemory-policy" in server.log()) == bool(withheld)
        assert send(server.keyed, ("a", 1)) == [1]
        assert (server.keyed.list(), server.keyed.delete("a")) == (["a"], 1)
        with triton.StreamingCall(server) as call:
            assert [call.add(1, 1, start=True), call.add(1, 1, end=True)] == [1, 2]
        assert server.metric("runnel_store_failures_total") == 0
    with pytest.raises(RuntimeError, match=r"SELECT the database \(NOPERM\)"):
        replica("--store", url + "/3")


def test_tls_checks_the_authority_and_the_name_and_shows_a_certificate(replica, tmp_path):
    authority, stranger = certify(tmp_path, "authority"), certify(tmp_path, "stranger")
    (own, own_key), (client, client_key) = (certify(tmp_path, n, authority) for n in ("own", "us"))
    port = free_port()
    flags = ["--tls-port", port, "--tls-cert-file", own, "--tls-key-file", own_key]
    url = f"rediss://:{PASSWORD.replace('@', '%40').replace('/', '%2F')}@127.0.0.1:{port}"
    ours = ["--store-certificate-file", client, "--store-key-file", client_key]
    with Redis(tmp_path, *flags, "--tls-ca-cert-file", authority[0]):
        server = replica("--store", url, "--store-ca-file", authority[0], *ours)
        for total in 1, 2:
            assert send(server.keyed, *[(key, 1) for key in range(2000)]) == [total] * 2000
        assert triton.add_alone(triton.connect(server), 1) == 1
        for host, trusted in ("127.0.0.1", stranger), ("localhost", authority):
            with pytest.raises(RuntimeError, match="certificate was not accepted"):
                replica(
                    "--store", url.replace("127.0.0.1", host), "--store-ca-file", trusted[0], *ours
                )


def test_a_sequence_that_the_first_release_stored_goes_on(redis):
    """The checkpoint is one that it wrote, after a count of 2**24 - 1, in the hash that it used."""

    def store(sequence, phase):
        name = "runnel:sequence:" + hashlib.sha256(b"0:8:counting%d" % sequence).hexdigest()
        fields = ["phase", phase, "version", f"{'a' * 32}.1", "requests", "", "answer", ""]
        fields += ["replica", "runnel:replica:" + "a" * 32, "checkpoint"]
        checkpoint = (FIXTURES / "format1_counting.checkpoint").read_bytes()
        redis.run("hset", name, *fields, last=checkpoint if phase != "held" else b"")

    def count(sequence, **flags):
        inputs = triton.tensors(x=np.ones(1, np.float32))
        return client.infer("counting", inputs, sequence_id=sequence, **flags).as_numpy("y")[0]

    for sequence, phase in enumerate(["stored", "abandoned", "held"], 1):
        store(sequence, phase)
    with serve(FIXTURES / "counting.onnx", "--store", redis.url) as server:
        client = triton.connect(server)
        assert [count(1), count(1), count(2)] == [2**24, 2**24 + 1, 2**24]
        with triton.refused("DATA_LOSS", "lost with the replica"):
            count(3)
        assert count(3, sequence_start=True) == 1
