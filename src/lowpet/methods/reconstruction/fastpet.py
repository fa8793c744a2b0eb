"""FastPET."""

from pydantic import Field
lazy import numpy as np
lazy from torch import Tensor, nn

from lowpet.methods._denoiser import Inputs
from lowpet.methods._network import Network
lazy from lowpet.corrections.attenuation import WATER_PER_CM
lazy from lowpet.image.resample import resample
lazy from lowpet.learn.losses import multiscale_dissimilarity
lazy from lowpet.learn.networks.unets import pooled_unet
lazy from lowpet.learn.parts import Stage, adam, constant, l1
lazy from lowpet.projectors.listmode.projector import EventProjector
lazy from lowpet.runtime.device import Device


class FastPet(Network):
    """A U-net on the histo-image and the mu-map. Without time of flight it gets a plain back-projection."""

    name = "fastpet"
    reference = "Whiteley et al. 2021"
    mr = "unused"
    uses_counts = "always"
    halo = 24

    width: int = Field(54, ge=1, le=256)
    """Channels at the finest size."""
    patch: int | None = Field(48, ge=12)
    batch: int = Field(2, ge=1)
    learning_rate: float = Field(1e-4, gt=0)
    conserve_mm: float = Field(0.0, ge=0, le=200)

    @property
    def reconstructions(self) -> tuple[str, ...]:
        return ("plain",)  # for its grid alone

    def build(self) -> nn.Module:
        return pooled_unet(2, self.width, True, 3, residual=False, strided=True)

    def channels(self, pets: list[np.ndarray], mr: np.ndarray | None, device: Device) -> list[np.ndarray]:
        return pets

    def prepared(self, inputs: Inputs, device: Device) -> tuple[np.ndarray, float]:
        """The first is over the sensitivity, and has mean 1 in the body. The scale is the mean activity there."""
        assert inputs.counts is not None
        scan = inputs.counts()
        model, grid = scan.model(0.0, device), scan.geometry.grid
        projector, sensitivity = model.projector, model.sensitivity.cpu().numpy()
        timed = scan.timing_sigma_mm and isinstance(projector, EventProjector)
        histo = projector.histo_image() if timed else projector.adjoint(scan.counts)  # type: ignore[attr-defined]
        histo = histo * (sensitivity > 0) / (sensitivity + 0.02 * sensitivity.max())
        mu = resample(scan.mu.volume, grid.shape, grid.affine).data / WATER_PER_CM if scan.mu else 0 * histo
        body = (mu > 0.3 if scan.mu else True) & (sensitivity > 0)
        scale = max(float(scan.counts.sum() - model.background_total.sum()), 1.0) / float(sensitivity[body].sum())
        images = histo / (histo[body].mean() or 1), mu
        return np.stack([scan.geometry.volume(each).data for each in images]).astype(np.float32), scale

    def stages(self) -> list[Stage]:
        def loss(output: Tensor, target: Tensor) -> Tensor:
            return l1(output, target) + multiscale_dissimilarity(output, target)

        return [Stage(loss, adam, self.learning_rate, constant)]
