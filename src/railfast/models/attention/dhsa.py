"""Dynamic-range Histogram Self-Attention (Sun et al., Histoformer, ECCV 2024)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def _unsort(x: Tensor, order: Tensor, dim: int) -> Tensor:
    return torch.empty_like(x).scatter(dim, order, x)


def _order(x: Tensor, dim: int) -> Tensor:
    """Ascending along `dim`. Ties keep their order."""
    if torch.jit.is_tracing():  # the exporter refuses `stable`, but ONNX's TopK is stable anyway
        return x.sort(dim).indices
    if not x.is_cpu or x.dtype == torch.float64:
        return x.argsort(dim=dim, stable=True)
    # NumPy sorts integers several times as fast: each value's bits, in order, above its position.
    bits = (x.detach().float() + 0.0).transpose(dim, -1).contiguous().view(torch.int32)
    keys = (bits ^ (bits >> 31 & 0x7FFFFFFF)).long() << 32 | torch.arange(bits.shape[-1])
    keys.numpy().sort()
    return (keys & 0xFFFFFFFF).transpose(dim, -1)


def _sort(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    if torch.jit.is_tracing():  # OpenVINO miscompiles a gather from a slice
        values, order = x.sort(dim)
        return values, order
    return x.gather(dim, order := _order(x, dim)), order


class DHSA(nn.Module):
    """x + DHSA(LayerNorm(x)): attention between bins of pixels that have similar values."""

    def __init__(self, channels: int, heads: int = 8) -> None:
        super().__init__()
        self.heads = self.bins = heads
        self.expand = nn.Conv2d(channels, 5 * channels, 1, bias=False)
        self.mix = nn.Conv2d(
            5 * channels, 5 * channels, 3, padding=1, groups=5 * channels, bias=False
        )
        self.temperature = nn.Parameter(torch.ones(heads, 1, 1))
        self.project = nn.Conv2d(channels, channels, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        # Half precision rounds distinct values into ties, which reorders the sorts.
        with torch.autocast(x.device.type, enabled=False):
            pixels = x.to(self.temperature.dtype).permute(0, 2, 3, 1)
            first, second = F.layer_norm(pixels, pixels.shape[-1:]).permute(0, 3, 1, 2).chunk(2, 1)
            first, height_order = _sort(first, 2)
            first, width_order = _sort(first, 3)
            expanded = self.mix(self.expand(torch.cat([first, second], 1)))

        attended = self._attend_by_rank(expanded.contiguous().flatten(2)).view(x.shape)
        first, second = self.project(attended).chunk(2, 1)
        first = _unsort(_unsort(first, width_order, 3), height_order, 2)
        return x + torch.cat([first, second], 1)

    def _attend_by_rank(self, expanded: Tensor) -> Tensor:
        """(batch, 5 C, pixels) to (batch, C, pixels), with pixels binned by the rank of V."""
        parts = expanded.unflatten(1, (5, -1))
        order = _order(parts[:, 4], 2)
        ranked = parts.gather(-1, order.unsqueeze(1).expand_as(parts))
        pixel_count = ranked.shape[-1]
        q1, k1, q2, k2, v = F.pad(ranked, (0, -pixel_count % self.bins)).unbind(1)

        bin_wise = self._attend(*(t.unflatten(2, (self.bins, -1)) for t in (q1, k1, v)))
        frequency_wise = self._attend(*(t.unflatten(2, (-1, self.bins)).mT for t in (q2, k2, v)))
        product = bin_wise.flatten(2) * frequency_wise.mT.flatten(2)
        return _unsort(product[..., :pixel_count], order, 2)

    def _attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """Attention among the (channel, bin) rows of each head. All are (batch, C, bins, L)."""
        shape = v.shape
        q, k, v = (t.reshape(shape[0], self.heads, -1, shape[3]) for t in (q, k, v))
        # Cosines times a temperature are small enough for exp() without a shift.
        weights = (F.normalize(k, dim=-1) @ (F.normalize(q, dim=-1) * self.temperature).mT).exp_()
        # A column of ones yields the weights' sums from the same product.
        sums = (F.pad(v, (0, 1), value=1.0).mT @ weights).mT
        return (sums[..., :-1] / (1 + sums[..., -1:])).reshape(shape)
