import pytest
import torch

from railfast.errors import RailfastError
from railfast.models.catalogue import MODULES, VARIANTS, placement_of
from railfast.models.detector import Targets
from railfast.models.registry import build_model, count_gflops
from railfast.models.weights import ModelDescription, load_weights, save_weights, start_from

DFL_CONSTANTS = 16  # published counts include them; here they are not parameters


@pytest.mark.parametrize(
    ("name", "classes", "expected"),
    [
        ("yolox-nano", 80, 912_159),
        ("yolox-nano", 3, 897_144),
        ("yolox-nano-ca", 3, 913_904),
        ("yolox-nano-bca-asff", 3, 2_281_369),
        ("yolox-nano-ca-asff", 3, 2_286_409),
        ("yolo11n", 80, 2_624_080 - DFL_CONSTANTS),
        ("yolo11n", 4, 2_590_620 - DFL_CONSTANTS),
        ("yolo11n-dhsa", 4, 2_590_620 + 404_744 - DFL_CONSTANTS),
        ("yolo11n-bra", 4, 2_590_620 + 333_056 - DFL_CONSTANTS),
        ("yolo11n-ppa", 4, 2_590_620 + 353_086 - DFL_CONSTANTS),
        ("yolo11n-drpa", 4, 3_681_506 - DFL_CONSTANTS),
    ],
)
def test_parameter_counts(name, classes, expected):
    assert build_model(name, classes).count_parameters() == expected


@pytest.mark.parametrize(("name", "expected"), [("yolox-nano", 2.39), ("yolo11n", 6.38)])
def test_gflops(name, expected):
    assert count_gflops(build_model(name, 4), 640) == pytest.approx(expected, abs=0.01)


def one_box(box, present=True):
    boxes = torch.tensor([[box]] * 2, dtype=torch.float32)
    return Targets(boxes, torch.ones(2, 1, dtype=torch.long), torch.full((2, 1), present))


@pytest.mark.parametrize("name", VARIANTS)
def test_trains_saves_loads_and_fuses(name, tmp_path):
    model = build_model(name, 3)
    images = torch.rand(2, 3, 64, 96, generator=torch.Generator().manual_seed(0))
    for targets in (one_box([9, 9, 50, 60]), one_box([0, 0, 1, 1]), one_box([0] * 4, False)):
        model.zero_grad()
        loss = sum(model.compute_loss(model(images), targets).values())
        loss.backward()
        assert loss.isfinite()
        assert all(parameter.grad.isfinite().all() for parameter in model.parameters())

    description = ModelDescription(name, placement_of(name), ("a", "b", "c"), 64)
    save_weights(tmp_path, model.state_dict(), description)
    loaded, loaded_description = load_weights(tmp_path)
    loaded.fuse()
    assert loaded_description == description
    with torch.no_grad():
        torch.testing.assert_close(loaded(images), model.eval()(images), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("smaller", "larger"),
    [
        ("yolox-nano", "yolox-nano-ca-asff"),
        ("yolo11n", "yolo11n-dhsa-bra"),
        ("yolo11n-bra-ppa", "yolo11n-drpa"),
    ],
)
def test_one_seed_gives_variants_equal_shared_layers(smaller, larger):
    ours, theirs = (build_model(name, 2, seed=3).state_dict() for name in (smaller, larger))
    torch.testing.assert_close(ours, {name: theirs[name] for name in ours}, atol=0, rtol=0)
    other_seed = build_model(smaller, 2, seed=4).state_dict()
    first = next(iter(ours))
    assert not torch.equal(ours[first], other_seed[first])


@pytest.mark.parametrize("module", MODULES)
def test_every_allowed_slot_takes_its_module(module):
    name = next(name for name, variant in VARIANTS.items() if module in variant.modules)
    slots = MODULES[module].allowed_slots
    model = build_model(name, 2, placement={module: slots})
    assert {slot.name for slot in model.slots() if hasattr(slot, module)} == set(slots)
    assert model(torch.rand(2, 3, 64, 64)).logits.shape == (2, 84, 2)


def test_a_variant_starts_from_its_base_and_lists_what_is_new(tmp_path):
    base = build_model("yolo11n", 2, seed=1)
    save_weights(tmp_path, base.state_dict(), ModelDescription("yolo11n", {}, ("a", "b"), 64))
    variant = build_model("yolo11n-dhsa", 2)
    assert all(".dhsa." in name for name in start_from(tmp_path, variant, ("a", "b")))
    assert torch.equal(variant.stem.conv.weight, base.stem.conv.weight)
    assert "heads.0.classes.2.weight" in start_from(tmp_path, variant, ("b", "other"))
    with pytest.raises(RailfastError, match="another family"):
        start_from(tmp_path, build_model("yolox-nano", 2), ("a", "b"))
