"""A network that turns a plain image and an MR into what a Bowsher reconstruction would give."""

from dataclasses import replace
from pathlib import Path

from pydantic import Field
lazy import numpy as np
lazy from torch import nn

from lowpet.methods._denoiser import Example, Inputs, Model, OneInput
from lowpet.methods._network import Network
from lowpet.methods.reconstruction.mapem import MapemBowsher
lazy from lowpet.learn.losses import mse
lazy from lowpet.learn.networks import apetnet
lazy from lowpet.learn.parts import Stage, adam, constant
lazy from lowpet.runtime.device import Device


class Apetnet(OneInput, Network):
    name = "apetnet"
    reference = "Schramm et al. 2021"
    mr = "required"
    uses_counts = "training"
    halo = 8

    beta: float = Field(1.0, gt=0)
    """Of the asymmetric Bowsher reconstruction that it learns to give."""
    psf_mm: float = Field(4.5, ge=0, le=30)
    """Of that reconstruction."""
    width: int = Field(15, ge=1, le=256)
    patch: int | None = Field(29, ge=12)
    learning_rate: float = Field(1e-3, gt=0)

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
            inputs: Inputs = example.inputs
            return replace(example, target=teacher.apply(inputs, teacher.untrained(), device))

        return super().fit([*map(taught, train)], [*map(taught, validation)], seed, device, checkpoint)

    def stages(self) -> list[Stage]:
        return [Stage(mse, adam, self.learning_rate, constant)]
