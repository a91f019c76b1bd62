from dataclasses import replace
from itertools import pairwise
from resource import RLIMIT_FSIZE, getrlimit, setrlimit

import pytest
import torch

from railfast.data.augmenting.loading import DecodedPhotos
from railfast.errors import RailfastError
from railfast.models.catalogue import Module
from railfast.models.registry import build_model
from railfast.models.weights import load_weights, read_tensors
from railfast.recipe import Augmentation, Recipe
from railfast.training.loop import Diverged, load_batches, start_trainer, train, validate
from railfast.training.muon import orthogonalise
from railfast.training.optimizers import build_optimizers, rate_factor
from railfast.training.runs import Run, TrainingData, is_finished
from railfast.training.trainer import Trainer
from railfast.workspace import CHECKPOINT

TINY = Recipe(size=64, epochs=3, batch=4)  # nine photos leave a last batch of one


class Killed(Exception):
    pass


def kill_after(epochs):
    def on_epoch(history):
        if len(history) == epochs:
            raise Killed

    return on_epoch


def without_times(record):
    return [{k: v for k, v in row.items() if k != "seconds"} for row in record["history"]]


@pytest.mark.parametrize(
    ("model", "optimizer"), [("yolo11n-ppa", "muon"), ("yolox-nano", "adam"), ("yolox-nano", "sgd")]
)
def test_a_killed_run_resumes_to_the_same_weights(model, optimizer, training_data, tmp_path):
    run = Run(model, 0, TINY.changed(optimizer=optimizer), training_data)
    whole = train(run, tmp_path / "whole", tmp_path)
    with pytest.raises(Killed):
        train(run, tmp_path / "resumed", tmp_path, kill_after(1))
    seen = []
    resumed = train(run, tmp_path / "resumed", tmp_path, lambda rows: seen.append(len(rows)))

    assert seen == [1, 2, 3]
    assert without_times(resumed) == without_times(whole)
    first, second = (load_weights(tmp_path / name)[0].state_dict() for name in ("whole", "resumed"))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    assert train(run, tmp_path / "whole", tmp_path, kill_after(1)) == whole


def test_a_folder_that_holds_another_run_is_left_alone(training_data, tmp_path):
    run = Run("yolox-nano", 0, TINY, training_data)
    with pytest.raises(Killed):
        train(run, tmp_path, tmp_path, kill_after(1))
    before = (tmp_path / CHECKPOINT).read_bytes()
    with pytest.raises(RailfastError, match="another recipe"):
        train(replace(run, recipe=TINY.changed(learning_rate=0.5)), tmp_path, tmp_path)
    assert (tmp_path / CHECKPOINT).read_bytes() == before


def test_the_fingerprint_follows_what_determines_a_run(training_data):
    run = Run("yolo11n-dhsa", 0, TINY, training_data)
    (train_part,), val = training_data.train, training_data.val
    first = replace(train_part.photos[0], boxes=train_part.photos[0].boxes[1:])
    relabelled = TrainingData((train_part.with_photos([first, *train_part.photos[1:]]),), val)
    changes = [
        {},
        {"seed": 1},
        {"model": "yolo11n"},
        {"recipe": TINY.changed(epochs=4)},
        {"data": relabelled},
        {"declared": {"dhsa": Module("dhsa", ("c4",))}},
    ]
    assert len({replace(run, **change).fingerprint for change in changes}) == len(changes)
    assert replace(run, declared={"bra": Module("bra", ("c4",))}).fingerprint == run.fingerprint


def test_divergence_fails_clearly_and_keeps_the_last_good_epoch(
    training_data, tmp_path, monkeypatch
):
    monkeypatch.setattr(Trainer, "learning_rate", lambda _, step: 0.01 if step < 3 else 1e30)
    with pytest.raises(Diverged, match="epoch 2"):
        train(Run("yolox-nano", 0, TINY, training_data), tmp_path, tmp_path)
    state, record = read_tensors(tmp_path / CHECKPOINT)
    assert len(record["history"]) == 1
    assert all(tensor.isfinite().all() for tensor in state.values())
    assert not is_finished(tmp_path)


def test_the_given_rate_reaches_every_optimiser(training_data, tmp_path):
    run = Run("yolox-nano", 0, TINY.changed(learning_rate=0.0123), training_data)
    trainer, batches, _ = start_trainer(run, tmp_path)
    trainer.step(0, list(map(torch.from_numpy, batches[0])))
    assert {g["lr"] for optimizer in trainer.optimizers for g in optimizer.param_groups} == {0.0123}


@pytest.mark.parametrize(("model", "float32"), [("yolox-nano", True), ("yolo11n", False)])
def test_each_family_learns_and_keeps_its_best_epoch(model, float32, sample, tmp_path, monkeypatch):
    if float32:  # as on hardware without half precision
        monkeypatch.setattr("railfast.training.trainer.training_precision", lambda _: torch.float32)
    few = sample.with_photos(sample.photos[:4])
    still = Augmentation(**dict.fromkeys(Augmentation.model_fields.keys() - {"min_visible"}, 0))
    recipe = Recipe(size=96, epochs=10, batch=4, learning_rate=0.01, augment=still)
    record = train(Run(model, 0, recipe, TrainingData((few,) * 16, few)), tmp_path, tmp_path)
    kept = validate(load_weights(tmp_path)[0], DecodedPhotos(few, 96, tmp_path))
    assert kept.map50 > 0.8
    assert kept.map50_95 == pytest.approx(max(row["val_map50_95"] for row in record["history"]))


def test_an_overflow_in_float16_spoils_no_weight(training_data, tmp_path, monkeypatch):
    monkeypatch.setattr("railfast.training.trainer.training_precision", lambda _: torch.float16)
    run = Run("yolox-nano", 0, TINY.changed(batch=2), training_data)
    trainer, batches, _ = start_trainer(run, tmp_path)
    trainer.scaler = torch.amp.GradScaler(trainer.device.type, init_scale=1)
    next(trainer.model.parameters()).register_hook(lambda gradient: gradient * torch.nan)
    trainer.step(0, list(map(torch.from_numpy, batches[0])))
    assert all(parameter.isfinite().all() for parameter in trainer.model.parameters())


def test_muon_slows_the_layers_that_no_normalisation_follows():
    model = build_model("yolo11n-drpa", 2)
    groups = [g for o in build_optimizers(model, TINY, torch.float32) for g in o.param_groups]
    shares = {parameter: group["share"] for group in groups for parameter in group["params"]}
    assert len(shares) == len(list(model.parameters()))
    for name, parameter in model.named_parameters():
        if ".ppa." not in name:
            assert (shares[parameter] < 1) == (".dhsa." in name or ".bra." in name)


def test_the_rate_warms_up_then_falls_along_a_cosine():
    factors = [rate_factor(step, 200) for step in range(200)]
    assert factors[:10] == pytest.approx([n / 10 for n in range(1, 11)])
    assert all(a > b for a, b in pairwise(factors[9:]))
    assert (factors[104], factors[-1]) == pytest.approx((0.505, 0.01))


@pytest.mark.parametrize("shape", [(2, 16, 48), (2, 48, 16), (2, 16, 28)])
def test_muon_keeps_directions_and_evens_out_lengths(shape):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    u, _, vh = torch.linalg.svd(matrices, full_matrices=False)
    in_own_basis = u.mT @ orthogonalise(matrices) @ vh.mT
    lengths = in_own_basis.diagonal(dim1=1, dim2=2)
    torch.testing.assert_close(in_own_basis, torch.diag_embed(lengths), atol=1e-4, rtol=0)
    assert ((lengths > 0.65) & (lengths < 1.25)).all()


def test_a_batch_that_does_not_fit_is_taken_in_parts(training_data, tmp_path):
    run = Run("yolo11n", 0, TINY.changed(batch=8), training_data)
    trainer, batches, _ = start_trainer(run, tmp_path)
    losses, room, seen = trainer.model.losses, [2], []

    def within_memory(images, targets):
        if len(images) > room[0]:
            raise torch.OutOfMemoryError
        seen.append(len(images))
        return losses(images, targets)

    trainer.model.losses, batch = within_memory, list(map(torch.from_numpy, batches[0]))
    assert all(loss.isfinite() for loss in trainer.step(0, batch).values())
    assert seen == [2, 2, 2, 2]
    room[0] = 1
    with pytest.raises(RailfastError, match="do not fit"):
        trainer.step(1, batch)


def test_a_full_disk_leaves_the_last_checkpoint_whole(training_data, tmp_path):
    run, limits = Run("yolox-nano", 0, TINY, training_data), getrlimit(RLIMIT_FSIZE)
    try:
        with pytest.raises(RailfastError, match="File too large"):
            train(run, tmp_path, tmp_path, lambda _: setrlimit(RLIMIT_FSIZE, (10**6, limits[1])))
    finally:
        setrlimit(RLIMIT_FSIZE, limits)
    assert len(read_tensors(tmp_path / CHECKPOINT)[1]["history"]) == 1
    assert len(train(run, tmp_path, tmp_path)["history"]) == 3


def test_loader_workers_give_the_batches_that_one_process_would(
    training_data, tmp_path, monkeypatch
):
    _, batches, _ = start_trainer(Run("yolox-nano", 0, TINY, training_data), tmp_path)
    alone = list(load_batches(batches, 2, torch.device("cpu")))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    shared = list(load_batches(batches, 2, torch.device("meta")))  # any device but the CPU
    assert len(shared) == len(batches) - 2
    torch.testing.assert_close(shared, alone, rtol=0, atol=0)
