import pytest

from benchmarks import fault_run


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_short_fault_run_loses_nothing(tmp_path, either_cluster):
    counts, wrong = fault_run.run(tmp_path, either_cluster, workers=2, faults=None, seed=1)
    assert wrong == []
    assert counts["extra attempts"] > 0
