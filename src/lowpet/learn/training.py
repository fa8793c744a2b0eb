"""The one training loop."""

import logging
import math
import time
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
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
from lowpet.runtime.warnings import warn

log = logging.getLogger(__name__)

_CHECKS, _MOST_CHECKS, _STEPS_UNCHECKED = 10, 200, 1000  # long runs validate more often than short ones
_DIVERGED = 2.0  # times the validation loss that a later stage began with; an adversary alone costs far less


@dataclass(frozen=True)
class Budget:
    """Steps and minutes are both divided between the stages by their shares."""

    steps: int
    minutes: float | None = None  # what a stage leaves unused goes to the next
    patience: int | None = None  # a stage ends after this many steps without a better validation loss
    bfloat16: bool = False

    @property
    def steps_between_checks(self) -> int:
        every = min(max(self.steps // _CHECKS, 1), max(self.steps // _MOST_CHECKS, _STEPS_UNCHECKED))
        return min(every, self.patience or every)


@dataclass
class _Progress:
    """What a checkpoint holds, beside the present weights and optimisers."""

    stage: int = 0
    seconds: float = 0.0
    busy_s: float = 0.0  # in the network, validation included
    stage_began_s: float = 0.0
    most_loss: float = math.inf  # above this validation loss, this stage's weights are not kept
    history: list[dict[str, Any]] = field(default_factory=list)  # a row for each validation
    best: dict[str, torch.Tensor] = field(default_factory=dict)

    @property
    def step(self) -> int:
        return self.history[-1]["step"] if self.history else 0

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [row for row in self.history if row["stage"] == self.stage]


class _Training:
    def __init__(self, network: nn.Module, task: Task, budget: Budget, checkpoint: Path | None, recipe: str) -> None:
        self._network, self._task, self._budget, self._checkpoint = network, task, budget, checkpoint
        self._identity = [task.identity(), recipe, budget.steps, str(network)]
        self._seed, self.progress, self._optimisers = torch.initial_seed(), _Progress(), None
        if (
            checkpoint
            and checkpoint.exists()
            and (saved := torch.load(checkpoint, "cpu"))["identity"] == self._identity
        ):
            self.progress, self._optimisers = _Progress(**saved["progress"]), saved["stepper"]
            network.load_state_dict(saved["network"])
            log.info("resuming at step %d", self.progress.step)
        self._began = time.monotonic() - self.progress.seconds

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._began

    def _validation_loss(self, stepper: Stepper) -> float:
        started = time.monotonic()
        with stepper.products():
            loss = self._task.validation_loss(self._network)
        self.progress.busy_s += time.monotonic() - started
        return loss

    def _save(self, stepper: Stepper) -> None:
        self.progress.seconds = self._seconds
        if self._checkpoint:
            state = {"progress": vars(self.progress), "network": self._network.state_dict(), "stepper": stepper.state()}
            with atomic(self._checkpoint) as partial, partial.open("wb") as file:
                torch.save(state | {"identity": self._identity}, file)

    def run(self, index: int, stage: Stage, planned: range) -> None:
        """Train one stage, which has these of the budget's steps, and leave the best weights in the network."""
        state, budget = self.progress, self._budget
        state.stage = index
        first = max((row["step"] for row in state.history if row["stage"] < index), default=0)
        torch.manual_seed(self._seed + first + 1)
        stepper = Stepper(self._network, stage, self._task, budget.bfloat16)
        if state.rows:
            stepper.restore(self._optimisers or [])
        else:
            state.most_loss = _DIVERGED * self._validation_loss(stepper) if state.best else math.inf
            state.stage_began_s = self._seconds if state.best else 0.0
        step_s = 60 * (budget.minutes or math.inf) / budget.steps
        deadline_s = max(step_s * planned.stop, state.stage_began_s + step_s * len(planned))
        finite = self._steps(stepper, range(first, first + len(planned)), deadline_s)
        if state.rows and not _best(state.rows)["validation"] > state.most_loss:
            if not finite:
                warn(f"training diverged after step {state.step}, and its best weights are kept; lower the rate")
        elif state.best:
            warn(f"stage {index + 1} of training diverged, so the weights from before it are kept; lower the rate")
            state.history = [row for row in state.history if row["stage"] < index]
        else:
            raise InputError("training diverged at once; lower the learning rate")
        self._network.load_state_dict(state.best)

    def _steps(self, stepper: Stepper, steps: range, deadline_s: float) -> bool:
        """Until steps, time or patience run out. Returns False if the validation loss stopped being finite first."""
        state, every, losses = self.progress, self._budget.steps_between_checks, []
        done = bool(state.rows) and self._spent(deadline_s)
        for step in progress(range(state.step, steps.stop), "training"):
            if done:
                break
            torch.manual_seed(self._seed + step + 1)  # on every device, for dropout
            inputs, target = self._task.batch(step)
            started = time.monotonic()
            losses.append(stepper(inputs, target, (step - steps.start) / len(steps)))
            state.busy_s += time.monotonic() - started
            if self._seconds < deadline_s and (step + 1) % every and step + 1 < steps.stop:
                continue
            row = {"step": step + 1, "stage": state.stage, "validation": self._validation_loss(stepper)}
            row["training"], losses = float(torch.stack(losses).mean()), []
            log.info("step %(step)d: training loss %(training).6g, validation loss %(validation).6g", row)
            if not math.isfinite(row["validation"]):
                return False
            state.history.append(row)
            if _best(state.rows) is row and not row["validation"] > state.most_loss:
                state.best = deepcopy(self._network.state_dict())
            self._save(stepper)
            done = self._spent(deadline_s)
        return True

    def _spent(self, deadline_s: float) -> bool:
        state = self.progress
        waited = state.step - _best(state.rows)["step"]
        return bool(state.seconds >= deadline_s or waited >= (self._budget.patience or math.inf))


def train_network(
    network: nn.Module,
    stages: list[Stage],
    task: Task,
    budget: Budget,
    checkpoint: Path | None = None,
    recipe: str = "",
) -> dict[str, Any]:
    """Train within the budget, and leave the network with its last stage's best weights on validation.

    Each stage starts from the best weights of the one before. A later stage that diverges is undone, with a warning.
    Every validation writes the checkpoint. A run that finds one from the same data and `recipe` goes on from it, and
    ends with the weights that an unbroken run gives. Returns the record.
    """
    keep_freed_memory()
    training, shares = _Training(network, task, budget, checkpoint, recipe), [stage.share for stage in stages]
    ends = [round(budget.steps * part / sum(shares)) for part in accumulate(shares, initial=0)]
    state = training.progress
    for index, (start, stop) in enumerate(pairwise(ends)):
        if index >= state.stage and stop > start:
            training.run(index, stages[index], range(start, stop))
    return {
        "steps": state.step,
        "best_step": _best(_last_stage(state.history))["step"],
        "seconds": round(state.seconds, 1),
        "network_share": round(min(state.busy_s / state.seconds, 1.0), 3),
        "history": state.history,
    }


def still_improving(history: list[dict[str, Any]], self_supervised: bool) -> bool:
    """Whether the validation loss fell by over 1 % in the last 30 % of the last stage.

    A noisy target puts a floor under the loss, so there the measure is a tenth of its fall since the first check.
    """
    rows = _last_stage(history)
    first = max((row["step"] for row in history if row not in rows), default=0)
    earlier = [row["validation"] for row in rows if row["step"] - first <= 0.7 * (rows[-1]["step"] - first)]
    if not earlier:
        return True
    best = float(_best(rows)["validation"])
    return bool(min(earlier) - best > (0.1 * (earlier[0] - best) if self_supervised else 0.01 * min(earlier)))


def _last_stage(history: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [row for row in history if row["stage"] == history[-1]["stage"]]


def _best(rows: list[dict[str, Any]]) -> dict[str, Any]:
    return min(rows, key=lambda row: row["validation"])
