"""A model in training: its step, its moving average, and the state that resumes it."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from railfast.errors import RailfastError
from railfast.hardware import training_precision
from railfast.models.detector import Detector, Targets, as_input
from railfast.recipe import Recipe
from railfast.training.optimizers import build_optimizers, rate_factor
from railfast.training.replay import Losses, RecordedStep, has_memory_for_a_graph

MAX_GRADIENT_NORM = 10.0
AVERAGE_EVERY = 4  # steps
AVERAGE_SHARE = 0.04  # of the steps so far; a fixed decay would suit only one length of run


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    start = f"{prefix}/"
    return {name[len(start) :]: value for name, value in tensors.items() if name.startswith(start)}


class Trainer:
    def __init__(
        self,
        model: Detector,
        recipe: Recipe,
        steps: int,
        device: torch.device,
        pretrained: Container[str] = (),
        replay: bool = False,
    ) -> None:
        self.model = model.to(device).train()
        self.average = deepcopy(self.model).eval().requires_grad_(False)
        self.recipe, self.steps, self.device = recipe, steps, device
        self.precision = training_precision(device)
        self.optimizers = build_optimizers(self.model, recipe, self.precision, pretrained)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.precision == torch.float16)
        self.parts = 1  # of a batch; more, once the device has run out of memory
        # In float16, the scaler asks the device whether to skip each of Muon's steps.
        self.replay = replay and device.type == "cuda" and not self.scaler.is_enabled()
        self.recorded: RecordedStep | None = None
        self._parameters = list(self.model.parameters())
        self._live, self._averaged = (
            [t.detach() for t in (*net.parameters(), *net.buffers()) if t.is_floating_point()]
            for net in (self.model, self.average)
        )

    def learning_rate(self, step: int) -> float:
        return self.recipe.learning_rate * rate_factor(step, self.steps)

    def _gradients_if_they_fit(self, batch: Sequence[Tensor]) -> Losses | None:
        """The batch's losses, taken in `self.parts` micro-batches."""
        totals: dict[str, Any] = defaultdict(float)
        mixed = self.precision != torch.float32
        try:
            for images, *labels in zip(*(t.tensor_split(self.parts) for t in batch), strict=True):
                targets = Targets(*(tensor.to(self.device, non_blocking=True) for tensor in labels))
                with torch.autocast(self.device.type, self.precision if mixed else None, mixed):
                    losses = self.model.losses(as_input(images, self.device), targets)
                share = 1 if self.model.loss_is_a_sum else len(images) / len(batch[0])
                terms = {name: loss * (share * self._gain(name)) for name, loss in losses.items()}
                self.scaler.scale(torch.stack(list(terms.values())).sum()).backward()
                for name, term in terms.items():
                    totals[name] += term.detach()
        except torch.OutOfMemoryError:
            return None
        return totals

    def _gain(self, term: str) -> float:
        places = any(word in term for word in ("box", "dfl", "l1"))
        return self.recipe.box_gain if places else self.recipe.class_gain

    def step(self, step: int, batch: Sequence[Tensor]) -> Losses:
        """Learn from one batch. The losses stay on the device, so that nothing waits for them."""
        self.model.progress = step / self.steps
        if self.recorded and self.recorded.fits(batch):
            losses = self.recorded(self.learning_rate(step), batch)
        else:
            self.recorded = None
            losses = self._learn(self.learning_rate(step), batch)
            if self.replay and self.parts == 1 and has_memory_for_a_graph():
                self._record(batch)

        if (self.steps - 1 - step) % AVERAGE_EVERY == 0:
            weight = min(1.0, AVERAGE_EVERY / (AVERAGE_SHARE * (step + 1)))
            torch._foreach_lerp_(self._averaged, self._live, weight)
        return losses

    def _record(self, batch: Sequence[Tensor]) -> None:
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["capturable"] = True
        recorded = RecordedStep(self._learn, batch)
        # If memory ran out meanwhile, it holds the abandoned attempt too.
        self.recorded = recorded if self.parts == 1 else None

    def _learn(self, rate: float | Tensor, batch: Sequence[Tensor]) -> Losses:
        while (losses := self._gradients_if_they_fit(batch)) is None:
            self.model.zero_grad()
            if self.parts >= len(batch[0]) // 2:  # BatchNorm needs two photos
                raise RailfastError(
                    f"Two photos do not fit in memory on {self.device}. Lower the size."
                )
            self.parts = min(2 * self.parts, len(batch[0]) // 2)

        for optimizer in self.optimizers:
            self.scaler.unscale_(optimizer)
        norm = get_total_norm([p.grad for p in self._parameters if p.grad is not None])
        # The scaler skips only an optimiser whose own gradients overflowed; the other's become 0.
        clip_grads_with_norm_(self._parameters, MAX_GRADIENT_NORM, norm.nan_to_num(torch.inf))
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate * group["share"]
            self.scaler.step(optimizer)
            optimizer.zero_grad()
        self.scaler.update()
        return losses

    def state(self) -> dict[str, Tensor]:
        state = prefixed("model", self.model.state_dict())
        state |= prefixed("average", self.average.state_dict())
        for optimizer in self.optimizers:
            for name, parameter in self.model.named_parameters():
                state |= prefixed(f"optimizer/{name}", optimizer.state.get(parameter, {}))
        return state

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.model.load_state_dict(under("model", state))
        self.average.load_state_dict(under("average", state))
        names = {parameter: name for name, parameter in self.model.named_parameters()}
        for optimizer in self.optimizers:
            for parameter in (p for group in optimizer.param_groups for p in group["params"]):
                # Fused optimisers assume, unchecked, that state is laid out like its parameter.
                optimizer.state[parameter] = {
                    key: torch.empty_like(parameter).copy_(value)
                    if value.dim()
                    else value.to(self.device, copy=True)
                    for key, value in under(f"optimizer/{names[parameter]}", state).items()
                }
