import threading

import pytest

from motionbeam import UsageError
from motionbeam.execution import gpus


def test_models_are_spread_over_a_hosts_gpus_and_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(gpus, "MAX_MODELS_PER_GPU", 2)
    assert [gpus.claim_slot(["a", "b"], str(tmp_path)) for _ in range(4)] == [0, 1, 0, 1]
    fifth = threading.Thread(target=gpus.claim_slot, args=(["b"], str(tmp_path)), daemon=True)
    fifth.start()
    fifth.join(1)
    assert fifth.is_alive()
    monkeypatch.setattr(gpus, "MAX_MODELS_PER_GPU", 3)
    fifth.join(10)
    assert not fifth.is_alive()


def test_a_stage_that_was_given_an_accelerator_fails_without_one(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr(gpus, "count_gpus", lambda: 0)
    assert gpus.run_network(list, 1, False, "ab") == ["a", "b"]
    with pytest.raises(UsageError, match="finds no GPU"):
        gpus.run_network(list, 1, True, "ab")
