"""The one training loop."""

import logging
import math
import time
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from lowpet.atomic import atomic
from lowpet.errors import InputError
from lowpet.learn.parts import Loss, Stage
from lowpet.progress import progress

log = logging.getLogger(__name__)

_CHECKS, _MOST_STEPS_UNCHECKED = 10, 500


class Task(Protocol):
    """The data, and how a network meets them."""

    def identity(self) -> str: ...
    def training_loss(self, network: nn.Module, loss: Loss, step: int) -> Tensor: ...
    def validation_loss(self, network: nn.Module) -> float: ...


@dataclass(frozen=True)
class Budget:
    steps: int
    minutes: float | None = None


def _place(stages: list[Stage], done: float) -> tuple[int, float]:
    """The stage that holds this share of all training, and the share of that stage."""
    left = done * sum(stage.share for stage in stages)
    for index, stage in enumerate(stages[:-1]):
        if left < stage.share:
            return index, left / stage.share
        left -= stage.share
    return len(stages) - 1, left / stages[-1].share


def train_network(
    network: nn.Module, stages: list[Stage], task: Task, budget: Budget, checkpoint: Path | None = None
) -> dict[str, Any]:
    """Train within the budget and leave the network with its best weights on validation. Returns the record.

    Every validation writes the checkpoint. A run that finds one from the same data and recipe goes on from it, and
    ends with the weights that an unbroken run gives.
    """
    optimisers = [stage.optimiser(network.parameters()) for stage in stages]
    recipe = [(s.loss.__name__, s.optimiser.__name__, s.learning_rate, s.schedule.__name__, s.share) for s in stages]
    identity = repr((task.identity(), recipe, budget.steps, str(network)))
    state: dict[str, Any] = {"identity": identity, "step": 0, "seconds": 0.0, "history": [], "best": None}
    if checkpoint and checkpoint.exists() and (saved := torch.load(checkpoint, "cpu"))["identity"] == identity:
        state = saved
        network.load_state_dict(state["network"])
        for optimiser, stored in zip(optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(stored)
        log.info("resuming at step %d", state["step"])

    every = min(max(budget.steps // _CHECKS, 1), _MOST_STEPS_UNCHECKED)
    began, losses = time.monotonic() - state["seconds"], []
    limit_s = 60 * (budget.minutes or math.inf)
    for step in progress(range(state["step"], budget.steps if state["seconds"] < limit_s else 0), "training"):
        index, done = _place(stages, step / budget.steps)
        stage, optimiser = stages[index], optimisers[index]
        for group in optimiser.param_groups:
            group["lr"] = stage.learning_rate * stage.schedule(done)
        optimiser.zero_grad()
        loss = task.training_loss(network.train(), stage.loss, step)
        loss.backward()
        optimiser.step()
        losses.append(loss.detach())

        out_of_time = time.monotonic() - began >= limit_s
        if out_of_time or (step + 1) % every == 0 or step + 1 == budget.steps:
            row = {
                "step": step + 1,
                "training": float(torch.stack(losses).mean()),
                "validation": task.validation_loss(network),
            }
            log.info("step %(step)d: training loss %(training).4f, validation loss %(validation).4f", row)
            if not math.isfinite(row["validation"]):
                break
            if all(row["validation"] < earlier["validation"] for earlier in state["history"]):
                state["best"] = deepcopy(network.state_dict())
            state |= {"step": step + 1, "seconds": time.monotonic() - began, "history": [*state["history"], row]}
            losses = []
            if checkpoint:
                now = {"network": network.state_dict(), "optimisers": [each.state_dict() for each in optimisers]}
                with atomic(checkpoint) as partial, partial.open("wb") as file:
                    torch.save(state | now, file)
        if out_of_time:
            break

    if state["best"] is None:
        raise InputError("training diverged at once; lower the learning rate")
    network.load_state_dict(state["best"])
    history = state["history"]
    best = min(history, key=lambda row: row["validation"])
    before = min((row["validation"] for row in history if row["step"] <= 0.7 * state["step"]), default=math.inf)
    return {
        "steps": state["step"],
        "best_step": best["step"],
        "seconds": round(state["seconds"], 1),
        "still_improving": best["validation"] < 0.99 * before,  # by over 1 % in the last 30 % of the steps
        "history": history,
    }
