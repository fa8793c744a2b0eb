"""One stage's optimisers and adversary, and one step of them."""

import hashlib
from collections.abc import Iterable
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from lowpet.learn.inference import module_device
from lowpet.learn.parts import Stage


class Task(Protocol):
    """The data, and how a network meets them."""

    def identity(self) -> str:
        """Changes whenever the batches would, so that no checkpoint from other data is resumed; see `data_hash`."""

    def batch(self, step: int) -> tuple[Tensor, Tensor]:
        """The inputs and the target. The step's number fixes them."""

    def outputs(self, network: nn.Module, inputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The two arguments of the stage's loss."""

    def validation_loss(self, network: nn.Module) -> float:
        """Lower is better, and it is not negative."""


def data_hash(settings: object, tensors: Iterable[Tensor | None]) -> str:
    """The SHA-256 of a data set's values, and of the settings by which batches are drawn from it."""
    digest = hashlib.sha256(repr(settings).encode())
    for tensor in tensors:
        digest.update(b"" if tensor is None else tensor.cpu().contiguous().numpy().data)
    return digest.hexdigest()


class Stepper:
    """Descends on loss(output, target) + penalty * |weights|_1 + the adversary's cost. The adversary steps first."""

    def __init__(self, network: nn.Module, stage: Stage, task: Task, bfloat16: bool) -> None:
        native = module_device(network).type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
        self._bfloat16 = bfloat16 and native
        self._network, self._stage, self._task = network, stage, task
        self._learner = stage.enter(network) if stage.enter else network
        self._discriminator = stage.adversary.build().to(module_device(network)) if stage.adversary else None
        self._optimisers = [stage.optimiser(part.parameters()) for part in (self._learner, self._discriminator) if part]

    def products(self) -> torch.autocast:
        """Inside this, products are in bfloat16 if that is wanted and the processor has it. Weights stay float32."""
        return torch.autocast("cpu", enabled=self._bfloat16)

    def state(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in (*self._optimisers, self._discriminator) if part]

    def restore(self, state: list[dict[str, Any]]) -> None:
        for part, stored in zip((*self._optimisers, self._discriminator), state, strict=False):
            assert part is not None
            part.load_state_dict(stored)

    def __call__(self, inputs: Tensor, target: Tensor, done: float) -> Tensor:
        """Learn from one batch, with this share of the stage done. Returns the loss, without penalty or adversary."""
        stage, discriminator, device = self._stage, self._discriminator, module_device(self._network)
        inputs, target = inputs.to(device), target.to(device)
        with self.products():
            output, target = self._task.outputs(self._network.train(), inputs, target)
        total = loss = stage.loss(output, target)
        if stage.adversary and discriminator:
            with self.products():
                own = stage.adversary.own_loss(discriminator, inputs, target, output.detach())
            self._descend(1, discriminator, own, done)
            with self.products():
                chance = discriminator(inputs, output)
            total = loss + stage.adversary.cost(chance)
        self._descend(0, self._learner, total, done)
        return loss.detach()

    def _descend(self, index: int, part: nn.Module, loss: Tensor, done: float) -> None:
        optimiser, weights = self._optimisers[index], list(part.parameters())
        optimiser.zero_grad()
        if self._stage.penalty:
            loss = loss + self._stage.penalty * torch.stack([each.abs().sum() for each in weights]).sum()
        loss.backward(inputs=weights)
        if self._stage.clip:
            nn.utils.clip_grad_norm_(weights, self._stage.clip)
        for group in optimiser.param_groups:
            group["lr"] = self._stage.learning_rate * self._stage.schedule(done) * group.get("scale", 1)
        with self.products():
            optimiser.step()
