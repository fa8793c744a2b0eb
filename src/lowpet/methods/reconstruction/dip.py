"""The deep image prior."""

import logging
from pathlib import Path

from pydantic import Field
lazy import torch
lazy from torch import nn

from lowpet.methods._denoiser import Estimate, Example, Inputs, Model
from lowpet.methods.reconstruction._from_counts import FromCounts
lazy from lowpet.learn.deep_prior import OneScan
lazy from lowpet.learn.networks.unets import pooled_unet
lazy from lowpet.learn.parts import Stage, adam, given, warm_cosine
lazy from lowpet.learn.training import Budget, train_network
lazy from lowpet.runtime.device import Device

log = logging.getLogger(__name__)


class Dip(FromCounts):
    """The image is a U-net's output for the MR, or for noise. Its weights are fitted to nine tenths of the scan's
    counts, and it stops where the rest are likeliest."""

    name = "dip"
    reference = "Ulyanov et al. 2018; Gong et al. 2019a"
    mr = "either"

    steps: int = Field(400, ge=2)
    """At most. The first half fit a plain image, and the second the counts."""
    width: int = Field(16, ge=1, le=256)
    """Channels at the finest size."""
    learning_rate: float = Field(3e-3, gt=0)
    bfloat16: bool = False

    @property
    def learns(self) -> bool:
        return False

    def build(self) -> nn.Module:
        return pooled_unet(1, self.width, False, 3, residual=False)

    def parameter_count(self) -> int:
        return sum(weights.numel() for weights in self.build().parameters())

    def runs_on(self, device: Device) -> str:
        return device.card

    def untrained(self) -> Model:
        return Model(self, uses_mr=True, training={"parameters": self.parameter_count()})

    def fit(
        self, train: list[Example], validation: list[Example], seed: int, device: Device, checkpoint: Path | None
    ) -> Model:
        return self.untrained()

    def estimate(self, inputs: Inputs, model: Model, device: Device) -> Estimate:
        problem = self.problem(inputs, device)
        torch.manual_seed(0)
        network, task = self.build().to(device.networks), OneScan(problem, 0)
        stages = [
            Stage(given, adam, 3 * self.learning_rate, warm_cosine),
            Stage(given, adam, self.learning_rate, warm_cosine, enter=task.on_counts),
        ]
        record = train_network(network, stages, task, Budget(self.steps, bfloat16=self.bfloat16))
        with torch.no_grad():
            image = problem.result(task.image(network))
        chosen = {"training_steps": record["best_step"], "still_improving": record["best_step"] > 0.9 * self.steps}
        if chosen["still_improving"]:
            log.warning("dip was still improving after %d steps, and may lack lesions; give it more steps", self.steps)
        return Estimate(image, used_mr=inputs.mr is not None, chosen=chosen)
