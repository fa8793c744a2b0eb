"""The one training loop."""

import logging
import math
import time
from copy import deepcopy
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from torch import nn

from lowpet.learn.parts import Stage
from lowpet.learn.step import Stepper, Task
from lowpet.runtime.atomic import atomic
from lowpet.runtime.errors import InputError
from lowpet.runtime.progress import progress
from lowpet.runtime.tensors import keep_freed_memory

log = logging.getLogger(__name__)

_CHECKS, _MOST_CHECKS, _STEPS_UNCHECKED = 10, 200, 1000  # long runs validate more often than short ones


@dataclass(frozen=True)
class Budget:
    steps: int
    minutes: float | None = None
    patience: int | None = None  # a stage ends after this many steps without a better validation loss
    bfloat16: bool = False


def train_network(
    network: nn.Module,
    stages: list[Stage],
    task: Task,
    budget: Budget,
    checkpoint: Path | None = None,
    recipe: str = "",
) -> dict[str, Any]:
    """Train within the budget, and leave the network with its last stage's best weights on validation.

    Every validation writes the checkpoint. A run that finds one from the same data and `recipe` goes on from it, and
    ends with the weights that an unbroken run gives. Returns the record.
    """
    keep_freed_memory()
    identity, seed = repr((task.identity(), recipe, budget.steps, str(network))), torch.initial_seed()
    state: dict[str, Any] = {"identity": identity, "stage": 0, "seconds": 0.0, "busy": 0.0, "history": [], "best": None}
    if checkpoint and checkpoint.exists() and (saved := torch.load(checkpoint, "cpu"))["identity"] == identity:
        state = saved
        network.load_state_dict(state["network"])
        log.info("resuming at step %d", state["history"][-1]["step"])
    history = state["history"]
    every = min(max(budget.steps // _CHECKS, 1), max(budget.steps // _MOST_CHECKS, _STEPS_UNCHECKED))
    every = min(every, budget.patience or every)
    began, limit_s = time.monotonic() - state["seconds"], 60 * (budget.minutes or math.inf)
    ends = [round(budget.steps * part / sum(s.share for s in stages)) for part in accumulate(s.share for s in stages)]

    for index in range(state["stage"], len(stages)):
        length = ends[index] - [0, *ends][index]
        rows = [row for row in history if row["stage"] == index]
        first = max((row["step"] for row in history if row["stage"] < index), default=0)
        if length == 0 or state["seconds"] >= limit_s:
            continue
        if state["best"] and not rows:
            network.load_state_dict(state["best"])
        torch.default_generator.manual_seed(seed + first + 1)
        stepper, losses = Stepper(network, stages[index], task, budget.bfloat16), []
        if rows:
            stepper.restore(state["stepper"])
        for step in progress(range(history[-1]["step"] if history else 0, first + length), "training"):
            if rows and rows[-1]["step"] - _best(rows)["step"] >= (budget.patience or math.inf):
                break
            torch.default_generator.manual_seed(seed + step + 1)  # for dropout
            inputs, target = task.batch(step)
            started = time.monotonic()
            losses.append(stepper(inputs, target, (step - first) / length))
            due = started - began >= limit_s or (step + 1) % every == 0 or step + 1 == first + length
            if due:
                with stepper.products():
                    row = {"step": step + 1, "stage": index, "validation": task.validation_loss(network)}
            state["busy"] += time.monotonic() - started
            if not due:
                continue
            row["training"], losses = float(torch.stack(losses).mean()), []
            log.info("step %(step)d: training loss %(training).6g, validation loss %(validation).6g", row)
            if not math.isfinite(row["validation"]):
                log.warning("training diverged by step %d, and its best weights are kept; lower the rate", step + 1)
                break
            rows.append(row)
            history.append(row)
            if _best(rows) is row:
                state["best"] = deepcopy(network.state_dict())
            state |= {"stage": index, "seconds": time.monotonic() - began}
            if checkpoint:
                with atomic(checkpoint) as partial, partial.open("wb") as file:
                    torch.save(state | {"network": network.state_dict(), "stepper": stepper.state()}, file)
            if state["seconds"] >= limit_s:
                break
        if length and not rows:
            raise InputError("training diverged at once; lower the learning rate")

    network.load_state_dict(state["best"])
    rows = [row for row in history if row["stage"] == history[-1]["stage"]]
    return {
        "steps": history[-1]["step"],
        "best_step": _best(rows)["step"],
        "seconds": round(state["seconds"], 1),
        "network_share": round(min(state["busy"] / state["seconds"], 1.0), 3),  # of the time, validation included
        "history": history,
    }


def still_improving(history: list[dict[str, Any]], self_supervised: bool) -> bool:
    """Whether the validation loss fell by over 1 % in the last 30 % of the last stage.

    A noisy target puts a floor under the loss, so there the measure is a tenth of its fall since the first check.
    """
    rows = [row for row in history if row["stage"] == history[-1]["stage"]]
    first = max((row["step"] for row in history if row not in rows), default=0)
    earlier = [row["validation"] for row in rows if row["step"] - first <= 0.7 * (rows[-1]["step"] - first)]
    if not earlier:
        return True
    best = float(_best(rows)["validation"])
    return bool(min(earlier) - best > (0.1 * (earlier[0] - best) if self_supervised else 0.01 * min(earlier)))


def _best(rows: list[dict[str, Any]]) -> dict[str, Any]:
    return min(rows, key=lambda row: row["validation"])
