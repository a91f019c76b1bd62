import pytest
import torch

from railfast.errors import RailfastError
from railfast.models.catalogue import (
    FAMILIES,
    VARIANTS,
    Module,
    ablation_names,
    find_variant,
    slots_for,
)
from railfast.models.detector import Targets
from railfast.models.registry import build_model, count_gflops
from railfast.models.weights import ModelDescription, load_weights, save_weights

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


@pytest.mark.parametrize(
    ("name", "classes", "published", "tolerance"),
    [
        ("yolov3", 3, 61_534_504, 0),
        ("yolov4-tiny", 3, 5_878_736, 0),
        ("yolov5s", 3, 7_068_936, 0),
        ("yolov7-tiny", 3, 6_019_432, 0),
        ("ssd300", 3, 24_013_232, 0),
        ("faster-rcnn", 90, 41_755_286, 0.002),  # the published count has BatchNorm frozen
        ("yolox-tiny", 3, 5_033_448, 0),
        ("yolox-s", 3, 8_938_456, 0),
        ("yolov10n", 80, 2_775_520 - DFL_CONSTANTS, 0),
        ("ppyoloe-s", 80, 7_930_000, 0.02),
        ("rtdetr", 80, 20_000_000, 0.02),
    ],
)
def test_baselines_have_their_published_size(name, classes, published, tolerance):
    with torch.device("meta"):
        assert build_model(name, classes).count_parameters() == pytest.approx(published, tolerance)


def test_the_recommended_model_is_no_larger_than_yolo11n():
    ours, theirs = (build_model(name, 5).count_parameters() for name in ("railfast-n", "yolo11n"))
    assert ours < theirs


@pytest.mark.parametrize(("name", "expected"), [("yolox-nano", 2.39), ("yolo11n", 6.38)])
def test_gflops(name, expected):
    assert count_gflops(build_model(name, 4), 640) == pytest.approx(expected, abs=0.01)


LARGE_AND_TINY = Targets(
    torch.tensor([[[9.0, 9, 50, 60]], [[0, 0, 1, 1]]]),
    torch.ones(2, 1).long(),
    torch.ones(2, 1) > 0,
)
NOTHING = Targets(*map(torch.zeros_like, LARGE_AND_TINY))


@pytest.mark.parametrize("name", VARIANTS)
def test_trains_saves_loads_and_fuses(name, tmp_path):
    model = build_model(name, 3)
    images = torch.rand(2, 3, 64, 96, generator=torch.Generator().manual_seed(0))
    for targets in (LARGE_AND_TINY, NOTHING):
        model.zero_grad()
        loss = sum(model.losses(images, targets).values())
        loss.backward()
        assert loss.isfinite()
        gradients = [p.grad for p in model.parameters() if p.grad is not None]
        assert all(gradient.isfinite().all() for gradient in gradients)
        assert len(gradients) == len(list(model.parameters())) or not targets.present.any()

    description = ModelDescription(find_variant(name), ("a", "b", "c"), 64)
    save_weights(tmp_path, model.state_dict(), description)
    loaded, loaded_description = load_weights(tmp_path)
    loaded.fuse()
    assert loaded_description == description
    with torch.no_grad():
        (boxes, scores), expected = loaded.predict(images), model.eval().predict(images)
    assert (boxes.shape[::2], scores.shape[::2]) == ((2, 4), (2, 3))
    # Sorted, since two families rank their proposals, and rounding may swap near ties.
    for ours, theirs in zip((boxes, scores), expected, strict=True):
        torch.testing.assert_close(ours.sort(1)[0], theirs.sort(1)[0], atol=1e-3, rtol=1e-3)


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


@pytest.mark.parametrize(
    ("base", "block"),
    [(base, "ca") for base, family in FAMILIES.items() if family.slots]
    + [("yolox-tiny", "asff"), ("yolox-nano", "ppa"), ("yolo11n", "dhsa"), ("railfast-n", "bra")],
)
def test_every_slot_takes_a_block(base, block):
    slots = slots_for(block, FAMILIES[base].slots)
    model = build_model(find_variant(f"{base}-added", {"added": Module(block, slots)}), 2)
    assert {slot.name for slot in model.slots() if hasattr(slot, "added")} == set(slots)
    assert model.predict(torch.rand(2, 3, 64, 64))[1].isfinite().all()


def test_ablations_use_published_names_where_there_are_any():
    assert set(ablation_names("yolo11n", ["ppa", "dhsa", "bra"], factorial=True)) == {
        name for name in VARIANTS if name.startswith("yolo11n")
    }
    assert ablation_names("yolo11n-drpa", ["a", "b"], factorial=False) == (
        "yolo11n-drpa",
        "yolo11n-drpa-a",
        "yolo11n-drpa-b",
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("yolo11n-drpa-bra", "twice"),
        ("yolov3-dhsa", "Use it with yolox-nano"),
        ("yolox-nano-bra", "no slot 'before_up"),
        ("yolo11nx", "nearest is 'yolo11n'"),
    ],
)
def test_a_name_that_cannot_be_built_is_explained(name, message):
    with pytest.raises(RailfastError, match=message):
        find_variant(name)
