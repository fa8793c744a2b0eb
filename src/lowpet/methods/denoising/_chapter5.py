"""What the 2D networks of the thesis's chapter 5 share."""

from typing import ClassVar

from pydantic import Field
lazy import numpy as np

from lowpet.methods._denoiser import OneInput
from lowpet.methods._network import Network
lazy from lowpet.learn.parts import Stage, adam, constant, nrmse
lazy from lowpet.runtime.device import Device


class SliceNetwork(OneInput, Network):
    """A 2D network on axial slices of the PET and the MR. Without an MR the second input is 0."""

    reference = "da Costa-Luis 2021, chapter 5"
    mr = "optional"
    dimensions = 2
    halo = 32
    weight_penalty: ClassVar[float] = 0.0

    patch: int | None = Field(None, ge=12)
    batch: int = Field(16, ge=1)
    learning_rate: float = Field(1e-3, gt=0)
    """The optimiser's learning rate peaks at this value."""

    def channels(self, pets: list[np.ndarray], mr: np.ndarray | None, device: Device) -> list[np.ndarray]:
        return [pets[0], 0 * pets[0] if mr is None else mr]

    def stages(self) -> list[Stage]:
        return [Stage(nrmse, adam, self.learning_rate, constant, penalty=self.weight_penalty)]
