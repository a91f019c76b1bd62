from pathlib import Path

import pytest
import timm
import torch
from safetensors.torch import save_file

from railfast.errors import RailfastError
from railfast.models.catalogue import DEFAULT_BACKBONE, Module, find_variant
from railfast.models.registry import build_model
from railfast.models.starts import start_from
from railfast.models.weights import ModelDescription, save_weights

CLASSES = ("a", "b")


def started(source, name, classes=CLASSES, declared=None):
    variant = find_variant(name, declared)
    model = build_model(variant, len(classes))
    return model, start_from(source, variant, model, classes)["new"]


def official_file(name, folder):
    """Random weights under the names and shapes of the published 80-class model."""
    state = {}
    for line in (Path(__file__).parent / "layouts" / f"{name}.txt").read_text().splitlines():
        key, *shape = line.split()
        state[key] = torch.randn(*map(int, shape))
        if key.endswith(".conv.weight"):
            for part in ("weight", "bias", "running_mean", "running_var"):
                state[key.removesuffix("conv.weight") + f"bn.{part}"] = torch.rand(int(shape[0]))
    save_file(state, folder / "official.safetensors")
    return folder / "official.safetensors", state


def test_a_variant_starts_from_its_base_and_lists_what_is_new(tmp_path):
    base = build_model("yolo11n", 2, seed=1)
    save_weights(
        tmp_path, base.state_dict(), ModelDescription(find_variant("yolo11n"), CLASSES, 64)
    )
    variant, new = started(tmp_path, "yolo11n-dhsa")
    assert new
    assert all(".dhsa." in name for name in new)
    assert torch.equal(variant.backbone[0].conv.weight, base.backbone[0].conv.weight)
    assert "heads.0.classes.2.weight" in started(tmp_path, "yolo11n", ("b", "other"))[1]
    with pytest.raises(RailfastError, match="another family"):
        started(tmp_path, "yolox-nano")


@pytest.mark.parametrize(
    ("layout", "name"),
    [
        ("yolox-nano", "yolox-nano-ca-asff"),
        ("yolox-tiny", "yolox-tiny"),
        ("yolo11n", "yolo11n-drpa"),
    ],
)
def test_an_official_state_dict_fills_all_but_added_modules_and_classes(layout, name, tmp_path):
    file, state = official_file(layout, tmp_path)
    model, new = started(file, layout, tuple(map(str, range(80))))
    assert all(name.endswith("num_batches_tracked") for name in new)
    ours = torch.cat([t.flatten() for k, t in model.state_dict().items() if k not in new])
    theirs = torch.cat([t.flatten() for k, t in state.items() if ".dfl." not in k])
    assert len(ours) == len(theirs)
    assert torch.isin(theirs[-100_000:], ours).all()

    fresh = (*find_variant(name).modules, "classes", "num_batches_tracked")
    assert all(set(tensor.split(".")) & set(fresh) for tensor in started(file, name)[1])


@pytest.mark.parametrize("name", ["yolox-s", "yolo11n", "yolov7-tiny", "railfast-n"])
def test_weights_of_another_model_are_refused(name, tmp_path):
    with pytest.raises(RailfastError, match=r"does not fit|not a railfast run"):
        started(official_file("yolox-nano", tmp_path)[0], name)


def test_a_pickle_is_never_opened(tmp_path):
    with pytest.raises(RailfastError, match="pickle"):
        started(tmp_path / "yolo11n.pt", "yolo11n")


@pytest.mark.parametrize("backbone", [DEFAULT_BACKBONE, "resnet10t", "convnext_atto"])
def test_a_timm_backbone_takes_its_classifiers_file(backbone, tmp_path):
    published = timm.create_model(backbone).state_dict()
    save_file(published, tmp_path / "model.safetensors")
    declared = {"other": Module(f"timm:{backbone}", ("backbone",))}
    model, new = started(tmp_path / "model.safetensors", "railfast-n-other", declared=declared)
    assert not any(name.startswith("backbone") for name in new)
    assert torch.equal(next(model.backbone.parameters()), next(iter(published.values())))
    assert model.predict(torch.rand(2, 3, 64, 96))[0].shape == (2, 126, 4)


def test_without_the_hub_nothing_falls_back_to_random_weights(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(RailfastError, match=r"could not be fetched.*--weights"):
        started(None, "railfast-n")
