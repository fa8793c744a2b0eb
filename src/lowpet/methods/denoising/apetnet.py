"""A network that turns a plain image and an MR into what a Bowsher reconstruction would give."""

from dataclasses import replace
from pathlib import Path

from pydantic import Field
lazy import numpy as np
lazy from torch import nn

from lowpet.methods._cost import Cost, Size
from lowpet.methods._denoiser import Example, Model, OneInput
from lowpet.methods._network import Network
from lowpet.methods.reconstruction.mapem import MapemBowsher
lazy from lowpet.learn.losses import mse
lazy from lowpet.learn.networks import apetnet
lazy from lowpet.learn.parts import Stage, adam, constant
lazy from lowpet.runtime.device import Device


class Apetnet(OneInput, Network):
    """Imitates a Bowsher reconstruction, from the image alone.

    It is a residual 3D CNN of PET and MR, whose target is MAP-EM with an asymmetric Bowsher prior of 4 neighbours.
    """

    name = "apetnet"
    reference = "Schramm et al. 2021"
    mr = "required"
    learns_from_counts = True
    halo = 8

    beta: float = Field(1.0, gt=0)
    """The Bowsher reconstruction that it learns to give has this strength."""
    psf_mm: float = Field(4.5, ge=0, le=30)
    """That reconstruction's point spread function has this FWHM."""
    width: int = Field(15, ge=1, le=256)
    """The first convolution of each input has this many channels."""
    patch: int | None = Field(29, ge=12)
    learning_rate: float = Field(1e-3, gt=0)
    """The learning rate peaks at this value."""

    def build(self) -> nn.Module:
        return apetnet.Apetnet(self.width)

    def channels(self, pets: list[np.ndarray], mr: np.ndarray | None, device: Device) -> list[np.ndarray]:
        assert mr is not None
        return [pets[0], mr]

    def fit(
        self, train: list[Example], validation: list[Example], seed: int, device: Device, checkpoint: Path | None
    ) -> Model:
        teacher = MapemBowsher(beta=self.beta, psf_mm=self.psf_mm, neighbours=4, asymmetric=True)

        def taught(example: Example) -> Example:
            return replace(example, target=teacher.run(example.counts(), device, mr=example.inputs.mr)[0].data)

        return super().fit([*map(taught, train)], [*map(taught, validation)], seed, device, checkpoint)

    def fit_cost(self, size: Size, examples: int) -> Cost:
        return super().fit_cost(size, examples) + MapemBowsher(beta=self.beta).cost(size).repeated(examples)

    def stages(self) -> list[Stage]:
        return [Stage(mse, adam, self.learning_rate, constant)]
