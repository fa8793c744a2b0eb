"""The deep image prior."""

from pydantic import Field
lazy import torch
lazy from torch import nn

from lowpet.methods._base import Model
from lowpet.methods._cost import NETWORK_MB, Cost, Size
from lowpet.methods._reconstruction import PsfMm, Reconstruction, Request, Solution
from lowpet.methods.reconstruction._guided import problem_for
from lowpet.runtime.warnings import warn
lazy from lowpet.learn.deep_prior import OneScan
lazy from lowpet.learn.networks.unets import pooled_unet
lazy from lowpet.learn.parts import Stage, adam, loss_as_given, warm_cosine
lazy from lowpet.learn.training import Budget, train_network
lazy from lowpet.runtime.device import Device


class Dip(Reconstruction):
    """Fits a network to this one scan; slow, and it can lose lesions.

    The image is x = f(z), a 3D U-net's output for the MR z, or for noise. Its weights maximise the likelihood of nine
    tenths of the scan's counts, and it stops where the rest are likeliest.
    """

    name = "dip"
    reference = "Ulyanov et al. 2018; Gong et al. 2019a"
    purpose = "Regularised reconstructions"
    mr = "either"

    psf_mm: PsfMm = 2.5
    steps: int = Field(400, ge=2)
    """It takes at most this many steps. The first half fit a plain image, and the second the counts."""
    width: int = Field(16, ge=1, le=256)
    """The finest level of the U-net has this many channels."""
    learning_rate: float = Field(3e-3, gt=0)
    """The learning rate on the counts peaks at this value."""
    bfloat16: bool = False
    """It fits in bfloat16, which is quicker where the processor has it."""

    def build(self) -> nn.Module:
        return pooled_unet(1, self.width, False, 3, residual=False)

    def parameter_count(self) -> int:
        return sum(weights.numel() for weights in self.build().parameters())

    def runs_on(self, device: Device) -> str:
        return device.card

    def untrained(self) -> Model:
        return Model(self, uses_mr=True, training={"parameters": self.parameter_count()})

    def cost(self, size: Size) -> Cost:
        network = Cost(2 * NETWORK_MB + 7 * size.data_mb + 250 * size.image_mb, 0.3 * self.steps * size.image_mb)
        return super().cost(size) + network

    def solve(self, request: Request, model: Model, device: Device) -> Solution:
        problem = problem_for(self, request.acquisition, request.mr, device)
        torch.manual_seed(0)
        network, task = self.build().to(device.networks), OneScan(problem, 0)
        stages = [
            Stage(loss_as_given, adam, 3 * self.learning_rate, warm_cosine),
            Stage(loss_as_given, adam, self.learning_rate, warm_cosine, enter=task.on_counts),
        ]
        record = train_network(network, stages, task, Budget(self.steps, bfloat16=self.bfloat16))
        with torch.no_grad():
            image = problem.result(task.image(network))
        chosen = {"training_steps": record["best_step"], "still_improving": record["best_step"] > 0.9 * self.steps}
        if chosen["still_improving"]:
            warn(f"dip was still improving after {self.steps} steps, and may lack lesions; give it more steps")
        return Solution([image], chosen=chosen)
