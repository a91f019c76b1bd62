from dataclasses import replace

import pytest
import torch

from railfast.hardware import prepare_process
from railfast.models.catalogue import FAMILIES, SCRATCH
from railfast.models.detector import as_input
from railfast.models.weights import load_weights
from railfast.recipe import Recipe
from railfast.training.loop import start_trainer, train
from railfast.training.runs import Run

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device"),
]

SMALL = Recipe(size=96, epochs=4, batch=4)
REPLAYED = [name for name, family in FAMILIES.items() if family.fixed_step]


@pytest.fixture(autouse=True)
def as_the_commands_do():
    prepare_process(2)


def pinned(batch):
    return [torch.from_numpy(array).pin_memory() for array in batch]


def flat(model):
    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()])


@pytest.mark.parametrize("model", [*REPLAYED, "yolox-nano-ca-asff", "yolo11n-drpa"])
def test_a_step_is_in_mixed_precision_and_never_waits(model, training_data, tmp_path):
    run = Run(model, 0, SMALL, training_data, weights=SCRATCH)
    trainer, batches, _ = start_trainer(run, tmp_path)
    batch = pinned(batches[0])
    trainer.step(0, batch)
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = [sum(trainer.step(step, batch).values()) for step in range(1, len(batches))]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.precision != torch.float32 and trainer.recorded
    assert torch.stack(losses).isfinite().all() and len(set(map(float, losses))) > 1


@pytest.mark.parametrize("optimizer", ["muon", "adamw", "adam", "sgd"])
@pytest.mark.parametrize("model", ["yolox-nano", "yolo11n"])
def test_a_replayed_step_is_the_plain_one(model, optimizer, training_data, tmp_path):
    """From one state, on a new batch with fewer boxes, and at another rate."""
    run = Run(model, 0, SMALL.changed(optimizer=optimizer), training_data)
    (replayed, batches, _), (plain, *_) = (start_trainer(run, tmp_path) for _ in range(2))
    plain.replay = False
    crowded, sparse = (f(map(batches.__getitem__, range(12)), key=boxes_in) for f in (max, min))
    for step in range(2):
        replayed.step(step, pinned(crowded))
    plain.restore(replayed.state())
    before, graph = flat(plain.model), replayed.recorded

    losses = [trainer.step(7, pinned(sparse)) for trainer in (replayed, plain)]
    assert graph and replayed.recorded is graph and not plain.recorded
    torch.testing.assert_close(*map(dict, losses), rtol=1e-3, atol=1e-4)
    moves = [flat(trainer.model) - before for trainer in (replayed, plain)]
    assert (moves[0] - moves[1]).norm() < 0.1 * moves[1].norm()


def boxes_in(batch):
    return batch[1].shape[1]


def test_more_boxes_than_there_is_room_for_are_all_learnt(training_data, tmp_path):
    trainer, batches, _ = start_trainer(Run("yolo11n", 0, SMALL, training_data), tmp_path)
    images, *labels = pinned(batches[0])
    trainer.step(0, [images, *(tensor[:, :1] for tensor in labels)])
    assert trainer.recorded.room < labels[0].shape[1]
    trainer.step(1, [images, *labels])
    assert trainer.recorded.room >= labels[0].shape[1]


def test_a_real_lack_of_memory_splits_the_batch(training_data, tmp_path):
    run = Run("yolo11n", 0, SMALL.changed(size=640, batch=32), training_data)
    trainer, batches, _ = start_trainer(run, tmp_path)
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 2**31
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        losses = [sum(trainer.step(step, pinned(batches[step])).values()) for step in range(2)]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert trainer.parts > 1
    assert all(loss.isfinite() for loss in losses)


def test_older_cards_train_in_float16(training_data, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    record = train(Run("yolo11n", 0, SMALL.changed(epochs=12), training_data), tmp_path, tmp_path)
    assert record["precision"] == "float16"
    assert record["history"][-1]["loss"] < max(row["loss"] for row in record["history"][:6])


def test_a_run_resumes_and_predicts_as_it_does_on_a_cpu(training_data, tmp_path):
    def stop(history):
        if len(history) == 2:
            raise KeyboardInterrupt

    longer = replace(training_data, train=training_data.train * 4)
    run = Run("yolo11n", 0, SMALL, longer)
    with pytest.raises(KeyboardInterrupt):
        train(run, tmp_path, tmp_path, stop)
    losses = [row["loss"] for row in train(run, tmp_path, tmp_path)["history"]]
    assert len(losses) == 4 and losses[3] < losses[1]

    model, images = load_weights(tmp_path)[0], pinned(start_trainer(run, tmp_path)[1][0])[0]
    with torch.no_grad():
        on_cpu, on_gpu = (model.to(d).predict(as_input(images, d)) for d in ("cpu", "cuda"))
    torch.testing.assert_close(on_gpu, on_cpu, check_device=False, rtol=0.01, atol=0.05)  # TF32
