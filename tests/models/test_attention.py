"""Each module against its defining equations, written out slowly, in float64."""

from itertools import product

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from railfast.models.attention.asff import ASFF
from railfast.models.attention.bra import BRA
from railfast.models.attention.coordinate import CoordinateAttention
from railfast.models.attention.dhsa import DHSA, _order
from railfast.models.attention.ppa import PPA
from railfast.models.blocks.csp import SpatialPyramidPool
from railfast.models.blocks.darknet import Focus

SHAPES = pytest.mark.parametrize(("height", "width"), [(8, 8), (9, 15), (14, 5)])


@pytest.fixture(autouse=True)
def seeded_and_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def scrambled(module):
    """No parameter stays at a neutral starting value that could hide a mistake."""
    for parameter in module.parameters():
        parameter += 0.2 * torch.randn_like(parameter)
    return module.double().eval()


def image(channels, height, width):
    return torch.randn(1, channels, height, width, dtype=torch.float64)


@SHAPES
def test_coordinate_attention(height, width):
    module, x = scrambled(CoordinateAttention(16)), image(16, height, width)
    row_gates = module.row_gate(module.squeeze(F.adaptive_avg_pool2d(x, (height, 1)))).sigmoid()
    column_gates = module.column_gate(module.squeeze(F.adaptive_avg_pool2d(x, (1, width))))
    expected = torch.einsum(
        "bchw,bch,bcw->bchw", x, row_gates[..., 0], column_gates[:, :, 0].sigmoid()
    )
    torch.testing.assert_close(module(x), expected)


@pytest.mark.parametrize(("height", "width"), [(8, 8), (12, 20)])
def test_asff(height, width):
    module = scrambled(ASFF(8))
    p3, p4, p5 = pyramid = [image(8 << i, height >> i, width >> i) for i in range(3)]

    def repeat(x, times):
        return x.repeat_interleave(times, 2).repeat_interleave(times, 3)

    fine, middle, coarse = (level.align for level in module.levels)
    aligned = [
        [p3, repeat(fine[1][0](p4), 2), repeat(fine[2][0](p5), 4)],
        [middle[0](p3), p4, repeat(middle[2][0](p5), 2)],
        [coarse[0][1](F.max_pool2d(p3, 3, 2, 1)), coarse[1](p4), p5],
    ]
    for level, maps, output in zip(module.levels, aligned, module(pyramid), strict=True):
        powers = level.weigh(torch.cat([level.describe[i](maps[i]) for i in range(3)], 1)).exp()
        blend = sum(maps[i] * powers[:, i] for i in range(3)) / powers.sum(1)
        torch.testing.assert_close(output, level.smooth(blend))


@SHAPES
def test_dhsa(height, width):
    channels, heads = 8, 4
    module, x = scrambled(DHSA(channels, heads)), image(channels, height, width)
    before, pixels = x.clone(), height * width
    length = -(-pixels // heads)

    y = (x - x.mean(1)) / (x.var(1, unbiased=False) + 1e-5).sqrt()
    by_height, height_order = y[0, :4].sort(1)
    y[0, :4], width_order = by_height.sort(2)
    q1, k1, q2, k2, v = module.mix(module.expand(y))[0].flatten(1).chunk(5)
    order = v.argsort(1)

    def branch(q, k, place):
        matrices = torch.zeros(3, channels, heads, length, dtype=torch.float64)
        for c, rank in product(range(channels), range(pixels)):
            matrices[:, c, *place(rank)] = torch.stack([t[c, order[c, rank]] for t in (q, k, v)])
        qs, ks, vs = matrices.view(3, heads, -1, length)
        powers = (F.normalize(qs, dim=2) @ F.normalize(ks, dim=2).mT * module.temperature).exp()
        mixed = (powers / (1 + powers.sum(2, keepdim=True)) @ vs).view(channels, heads, length)
        result = torch.zeros_like(v)
        for c, rank in product(range(channels), range(pixels)):
            result[c, order[c, rank]] = mixed[c, *place(rank)]
        return result

    both = branch(q1, k1, lambda r: divmod(r, length)) * branch(
        q2, k2, lambda r: divmod(r, heads)[::-1]
    )
    out = module.project(both.view(1, channels, height, width))
    out[0, :4] = out[0, :4].gather(2, width_order.argsort(2)).gather(1, height_order.argsort(1))
    torch.testing.assert_close(module(x), x + out)
    assert torch.equal(x, before)


@pytest.mark.parametrize(("height", "width"), [(14, 14), (13, 20), (20, 7)])
def test_bra(height, width):
    channels, heads = 16, 2
    module = scrambled(BRA(channels, heads))
    batch = torch.cat([image(channels, height, width) for _ in range(2)])
    x = batch[1:]
    padded = F.pad(x, (0, -width % 7, 0, -height % 7))
    rows, columns = padded.shape[2:]
    q, k, v = module.qkv(padded)[0].flatten(1).T.chunk(3, 1)
    cells = product(range(rows), range(columns))
    region = torch.tensor([r // (rows // 7) * 7 + c // (columns // 7) for r, c in cells])
    q_means, k_means = (torch.stack([t[region == r].mean(0) for r in range(49)]) for t in (q, k))
    routes = (q_means @ k_means.T).topk(4).indices

    attended = torch.zeros_like(v)
    for token, head in product(range(len(v)), torch.arange(channels).chunk(heads)):
        seen = torch.isin(region, routes[region[token]])
        weights = (k[seen][:, head] @ q[token, head] / channels**0.5).softmax(0)
        attended[token, head] = weights @ v[seen][:, head]
    attended, v = (t.T.reshape(padded.shape) for t in (attended, v))
    expected = x + module.project(attended + module.local(v))[..., :height, :width]
    torch.testing.assert_close(module(batch)[1:], expected)


@SHAPES
def test_ppa(height, width):
    channels = 32
    module, x = scrambled(PPA(channels)), image(channels, height, width)
    skip = module.skip(x)

    def patch_branch(branch, p):
        tokens = torch.zeros(1, channels, height // p, width // p, dtype=torch.float64)
        for r, c in product(range(height // p), range(width // p)):
            patch = skip[0, :, r * p : r * p + p, c * p : c * p + p]
            t = branch.embed(torch.stack([group.mean() for group in patch.chunk(p * p)]))
            t = t * t.softmax(0)
            likeness = F.cosine_similarity(t, branch.prompt, 0).clamp(0, 1)
            tokens[0, :, r, c] = (t * likeness) @ branch.transform
        resized = F.interpolate(tokens, (height, width), mode="bilinear", align_corners=False)
        return F.conv2d(resized, branch.project.weight[..., None, None], branch.project.bias)

    x1 = module.chain[0](x)
    x2 = module.chain[1](x1)
    total = (
        skip
        + x1
        + x2
        + module.chain[2](x2)
        + sum(map(patch_branch, module.patches, (2, 4), strict=True))
    )
    total *= module.channel_gate(total.mean((2, 3))[None]).sigmoid()[0, ..., None, None]
    total *= module.spatial_gate(torch.stack([total.mean(1), total.amax(1)], 1)).sigmoid()
    torch.testing.assert_close(module(x), module.finish[1](total).relu())


def test_chained_pools_equal_pools_of_5_9_and_13():
    module, x = scrambled(SpatialPyramidPool(8)), image(8, 15, 20)
    half = module.enter(x)
    pools = [F.max_pool2d(half, k, 1, k // 2) for k in (5, 9, 13)]
    torch.testing.assert_close(module(x), module.merge(torch.cat([half, *pools], 1)))


def test_focus_stacks_the_four_pixel_phases():
    module, x = scrambled(Focus(8)), image(3, 6, 10)
    phases = [x[..., row::2, column::2] for column in (0, 1) for row in (0, 1)]
    torch.testing.assert_close(module(x), module.conv(torch.cat(phases, 1)))


TIES_AND_EXTREMES = st.sampled_from([0.0, -0.0, 1.0, -1.0]) | st.floats(
    allow_nan=False, allow_subnormal=False, width=32
)


@given(arrays("float32", (2, 5, 40), elements=TIES_AND_EXTREMES), st.integers(0, 2))
def test_dhsa_orders_pixels_as_a_stable_sort_does(values, dim):
    x = torch.from_numpy(values)
    assert _order(x, dim).equal(x.argsort(dim=dim, stable=True))


def test_bra_predicts_as_it_trains():
    block, x = BRA(32), torch.randn(2, 32, 10, 15)
    trained = block(x)
    with torch.inference_mode():
        torch.testing.assert_close(block(x), trained)
