"""The short form of tests/release/test_keys.py."""

from tests.support.keys import drive_fleet


def test_keys_survive_repeats_races_a_kill_and_a_planned_failover(tmp_path):
    drive_fleet(tmp_path, count=6000, batch=100)
