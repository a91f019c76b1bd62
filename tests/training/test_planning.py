import torch

from railfast.training import planning


def test_runs_that_share_the_gpus_share_the_cores_too(monkeypatch):
    monkeypatch.setattr(planning, "pick_device", lambda: torch.device("cuda"))
    monkeypatch.setattr(planning, "gpu_names", lambda: ["3", "5"])
    monkeypatch.setattr(planning, "core_count", lambda: 24)
    assert planning.share_cores([None] * 9) == (2, 12)
    assert planning.share_cores([None] * 9, per_gpu=3) == (6, 4)
    assert planning.share_cores([None] * 4, per_gpu=3) == (4, 6)
