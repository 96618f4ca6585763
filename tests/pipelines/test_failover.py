"""tests/release/test_calls.py is the same with 500 calls and public models."""

from tests.pipelines.calls import at_rate, check_calls_outlive_a_replica


def test_calls_lose_no_sample_or_event_when_a_replica_is_killed(pipeline, tmp_path):
    check_calls_outlive_a_replica(pipeline, at_rate(8000), 10, 3, tmp_path)
