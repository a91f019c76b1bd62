"""The batched assigners and losses against plain versions that take one box at a time."""

import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_iou, complete_box_iou

from railfast.models.boxes import complete_iou, iou
from railfast.models.detector import STRIDES, Targets, flatten_levels
from railfast.models.registry import build_model

CLASSES, BATCH = 3, 3
seeds = st.integers(0, 10_000)
YOLOX, YOLO11 = build_model("yolox-nano", CLASSES), build_model("yolo11n", CLASSES)


def random_boxes(*shape):
    corner = torch.rand(*shape, 2) * 45
    return torch.cat([corner, corner + 18 + torch.rand(*shape, 2) * 32], -1)


def random_case(seed, box_channels, spread):
    """Overlapping boxes on a 96×128 input, with one photo that has none."""
    torch.manual_seed(seed)
    box_maps, class_maps = (
        [torch.randn(BATCH, channels, 96 // stride, 128 // stride) for stride in STRIDES]
        for channels in (box_channels, CLASSES)
    )
    output = flatten_levels([spread(level) for level in box_maps], class_maps)
    present = torch.arange(4) < torch.tensor([[4], [0], [2]])
    boxes = random_boxes(BATCH, 4) * present[..., None]
    return output, Targets(boxes, torch.randint(CLASSES, (BATCH, 4)), present)


def bce(logits, wanted):
    return F.binary_cross_entropy_with_logits(logits, wanted, reduction="sum")


def owners(claims, merit):
    """Cell to box, from each box's list of cells."""
    return {
        cell: claimants[0] if len(claimants) == 1 else int(merit[:, cell].argmax())
        for cell in {cell for own in claims for cell in own}
        for claimants in [[box for box, own in enumerate(claims) if cell in own]]
    }


@given(seeds)
def test_overlaps_equal_torchvision(seed):
    torch.manual_seed(seed)
    a, b = random_boxes(5), random_boxes(7)
    torch.testing.assert_close(iou(a[:, None], b), box_iou(a, b))
    torch.testing.assert_close(complete_iou(a[:, None], b), complete_box_iou(a, b))


def test_cells_are_listed_row_by_row_at_their_centres():
    output, _ = random_case(0, 5, lambda level: level)
    assert output.centres[[0, 1, 16, -1]].tolist() == [[4, 4], [12, 4], [4, 12], [112, 80]]


@pytest.mark.parametrize("seed", range(12))
def test_simota_and_the_yolox_loss(seed):
    output, targets = random_case(seed, 5, lambda level: 0.4 * level + 0.8)
    totals, positives = dict.fromkeys(("box", "object", "class"), 0.0), 0
    for raw, logits, truth, labels, present in zip(
        output.box, output.logits, *targets, strict=True
    ):
        truth, labels = truth[present], labels[present]
        centre = (raw[:, :2] + (output.centres / output.strides).floor()) * output.strides
        half = raw[:, 2:4].exp() * output.strides / 2
        overlap = box_iou(truth, torch.cat([centre - half, centre + half], 1))
        confidence = (logits.sigmoid() * raw[:, 4:].sigmoid()).sqrt()
        middles = (truth[:, None, :2] + truth[:, None, 2:]) / 2
        near = ((output.centres - middles).abs() < 1.5 * output.strides).all(2)
        candidates, cost, claims = near.any(0).nonzero()[:, 0], torch.zeros_like(overlap), []
        for box, label in enumerate(labels):
            one_hot = F.one_hot(label, CLASSES).float().expand_as(confidence)
            cost[box] = F.binary_cross_entropy(confidence, one_hot, reduction="none").sum(1)
            cost[box] += -3 * (overlap[box] + 1e-8).log() + 1e6 * ~near[box]
            quota = max(1, int(overlap[box, candidates].topk(10).values.sum()))
            claims.append(candidates[cost[box, candidates].argsort()[:quota]].tolist())

        is_object = torch.zeros(len(raw))
        for cell, box in owners(claims, -cost).items():
            is_object[cell], positives = 1, positives + 1
            totals["box"] += 5 * (1 - overlap[box, cell] ** 2)
            totals["class"] += bce(
                logits[cell], F.one_hot(labels[box], CLASSES) * overlap[box, cell]
            )
        totals["object"] += bce(raw[:, 4], is_object)

    expected = {name: total / positives for name, total in totals.items()}
    torch.testing.assert_close(YOLOX.compute_loss(output, targets), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_task_aligned_assignment_and_its_loss(seed):
    near_bins = -0.5 * torch.arange(16.0).repeat(4).view(-1, 1, 1)
    output, targets = random_case(seed, 64, lambda level: level + near_bins)
    totals, target_sum = dict.fromkeys(("box", "class", "dfl"), 0.0), 0.0
    for raw, logits, truth, labels, present in zip(
        output.box, output.logits, *targets, strict=True
    ):
        truth, labels, bins, at = (
            truth[present],
            labels[present],
            raw.view(-1, 4, 16),
            output.centres,
        )
        reach = (bins.softmax(2) * torch.arange(16)).sum(2) * output.strides
        ciou = complete_box_iou(truth, torch.cat([at - reach[:, :2], at + reach[:, 2:]], 1))
        inside = ((at > truth[:, None, :2]) & (at < truth[:, None, 2:])).all(2)
        u = ciou.clamp(min=0) * inside
        t = logits.sigmoid().T[labels] ** 0.5 * u**6
        claims = [[c for c in row.topk(10).indices.tolist() if row[c] > 0] for row in t]

        owner, wanted = owners(claims, u), torch.zeros_like(logits)
        for cell, box in owner.items():
            own = [other for other in owner if owner[other] == box]
            y = t[box, cell] * u[box, own].max() / (t[box, own].max() + 1e-9)
            wanted[cell, labels[box]] = y
            totals["box"] += 7.5 * y * (1 - ciou[box, cell])
            sides = torch.cat([at[cell] - truth[box, :2], truth[box, 2:] - at[cell]])
            for side, d in enumerate((sides / output.strides[cell]).clamp(0, 14.99).tolist()):
                low, surprise = math.floor(d), -bins[cell, side].log_softmax(0)
                spread = (low + 1 - d) * surprise[low] + (d - low) * surprise[low + 1]
                totals["dfl"] += 1.5 * y * spread / 4
        totals["class"] += 0.5 * bce(logits, wanted)
        target_sum += wanted.sum()

    expected = {name: BATCH * total / max(target_sum, 1) for name, total in totals.items()}
    torch.testing.assert_close(YOLO11.compute_loss(output, targets), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("log_scale", [-7.0, 7.0])
def test_a_yolov3_box_far_too_small_or_large_is_still_pulled_back(log_scale):
    model, scale = build_model("yolov4-tiny", CLASSES), torch.tensor(log_scale, requires_grad=True)
    wanted, half = torch.tensor([30.0, 40, 90, 60]), 15 * scale.exp()
    found = torch.stack([60 - half, 50 - half, 60 + half, 50 + half])
    (1 - model.fit(found, wanted)).backward()
    assert scale.grad * math.copysign(1, log_scale) > 1
    assert model.fit(wanted, wanted) == pytest.approx(1)
