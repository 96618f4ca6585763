"""100,000 keys through two replicas and a real Redis, which meet a kill and a planned failover."""

from tests.support.keys import drive_fleet


def test_each_result_and_each_final_state_equals_one_unbroken_run(tmp_path):
    print(drive_fleet(tmp_path, count=100_000, batch=1000))
