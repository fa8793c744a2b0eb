"""FastPET."""

from pathlib import Path

from pydantic import Field
lazy import numpy as np
lazy import torch
lazy from torch import Tensor, nn

from lowpet.methods._base import Example, Model
from lowpet.methods._cost import Size
from lowpet.methods._patches import OnPatches
from lowpet.methods._reconstruction import Request, Solution
from lowpet.methods.reconstruction._guided import LearnedReconstruction
from lowpet.methods.reconstruction.em import Osem
lazy from lowpet.acquisition.data import Acquisition
lazy from lowpet.corrections.attenuation import WATER_PER_CM
lazy from lowpet.image.gaussian import conserved
lazy from lowpet.image.masks import bounding_box
lazy from lowpet.image.resample import resample
lazy from lowpet.learn.data import Pair
lazy from lowpet.learn.inference import predict
lazy from lowpet.learn.losses import multiscale_dissimilarity
lazy from lowpet.learn.networks.unets import pooled_unet
lazy from lowpet.learn.parts import Stage, adam, constant, l1
lazy from lowpet.learn.unrolling import share_by_sensitivity
lazy from lowpet.projectors.listmode.projector import EventProjector
lazy from lowpet.runtime.device import Device


def _channels(scan: Acquisition, device: Device) -> tuple[np.ndarray, float, np.ndarray]:
    """(2, R, A, S): the histo-image over the sensitivity, with mean 1 in the body, and the mu-map over water's.

    The scale is the mean activity in the body. The last is the network's share of each slice.
    """
    model, grid = scan.model(0.0, device), scan.geometry.grid
    projector, sensitivity = model.projector, model.sensitivity.cpu().numpy()
    timed = scan.timing_sigma_mm and isinstance(projector, EventProjector)
    histo = projector.histo_image() if timed else projector.adjoint(scan.counts)  # type: ignore[attr-defined]
    histo = histo * (sensitivity > 0) / (sensitivity + 0.02 * sensitivity.max())
    mu = resample(scan.mu.volume, grid.shape, grid.affine).data / WATER_PER_CM if scan.mu else 0 * histo
    body = (mu > 0.3 if scan.mu else True) & (sensitivity > 0)
    scale = max(float(scan.counts.sum() - model.background_total.sum()), 1.0) / float(sensitivity[body].sum())
    images = histo / (histo[body].mean() or 1), mu
    slices = (model.sensitivity * model.support).sum((0, 1)).cpu()
    channels = np.stack([scan.geometry.to_image(each).data for each in images]).astype(np.float32)
    return channels, scale, share_by_sensitivity(slices / slices.max()).numpy()


class FastPet(LearnedReconstruction, OnPatches):
    """An image in one pass, from the histo-image and the mu-map.

    It is a 3D U-net. Without time of flight it gets a plain back-projection in place of the histo-image. The scanner's
    end slices, which are noisier than any that it trains on, fade to OSEM.
    """

    name = "fastpet"
    reference = "Whiteley et al. 2021"
    purpose = "Direct networks"
    halo = 24

    width: int = Field(54, ge=1, le=256)
    """The finest level of the U-net has this many channels."""
    patch: int | None = Field(48, ge=12)
    batch: int = Field(2, ge=1)
    learning_rate: float = Field(1e-4, gt=0)
    """The learning rate peaks at this value."""
    conserve_mm: float = Field(0.0, ge=0, le=200)
    """The output keeps OSEM's activity over regions of this FWHM; 0 leaves it as the network gives it."""

    def build(self) -> nn.Module:
        return pooled_unet(2, self.width, True, 3, residual=False, strided=True)

    def stages(self) -> list[Stage]:
        def loss(output: Tensor, target: Tensor) -> Tensor:
            return l1(output, target) + multiscale_dissimilarity(output, target)

        return [Stage(loss, adam, self.learning_rate, constant)]

    def step_s(self, size: Size) -> float:
        return 5e-6 * self.voxels_per_step(size)

    def fit(
        self, train: list[Example], validation: list[Example], seed: int, device: Device, checkpoint: Path | None
    ) -> Model:
        def pair(example: Example) -> Pair:
            channels, scale, _ = _channels(example.counts(), device)
            return Pair.cropped(channels, example.target / scale, example.brain, 1.0)

        pairs = [*map(pair, train)], [*map(pair, validation)]
        return self.fit_pairs(*pairs, train, validation, seed, device, checkpoint)

    def solve(self, request: Request, model: Model, device: Device) -> Solution:
        scan = request.acquisition
        channels, scale, share = _channels(scan, device)
        seen = scan.geometry.to_image(np.ones(scan.geometry.grid.shape, np.float32))
        wanted = seen.data > 0 if request.wanted is None or self.conserve_mm else request.wanted
        box = bounding_box(wanted)
        network = self.loaded(model).to(device.networks)
        image = predict(network, torch.from_numpy(channels), self.reach(), box)[0].clamp_(min=0).numpy() * scale
        if self.conserve_mm:
            plain = Osem().run(scan, device)[0]
            image = conserved(image * seen.data, plain.data, self.conserve_mm, seen.voxel_mm, floor=0.05 * scale)
        image, wanted = (scan.geometry.to_array(seen.with_data(each)) for each in (image, wanted))
        if (wanted * (share < 1)).any():
            image = share * image + (1 - share) * scan.geometry.to_array(Osem(iterations=2).run(scan, device)[0])
        return Solution([image])
