"""What the 3D networks of the thesis's chapter 3 share: their inputs and their losses."""

from dataclasses import replace
from typing import Literal

from pydantic import Field
lazy import numpy as np
lazy from torch import Tensor

from lowpet.methods._denoiser import Inputs
from lowpet.methods._network import Network
lazy from lowpet.image.nlm import guided_nlm
lazy from lowpet.learn import parts
lazy from lowpet.learn.networks.micro import VolumeDiscriminator
lazy from lowpet.learn.parts import Stage
lazy from lowpet.runtime.device import Device

_CHANNELS = "plain", "psf", "mr", "nlm"
_ADVERSARIAL_RATE, _JUDGED_VOXELS = 1e-4, 128


class VolumeNetwork(Network):
    """A 3D network, which takes the reconstructions `plain` and `psf` unless it names others."""

    reference = "da Costa-Luis 2021, chapter 3"
    mr = "optional"

    learning_rate: float = Field(1e-2, gt=0)
    """The optimiser's learning rate peaks at this value."""
    loss: Literal["nrmse", "l1"] = "nrmse"
    """Training minimises the normalised root-mean-square error (nrmse) or the mean absolute error (l1)."""
    gradient_weight: float = Field(0.0, ge=0)
    """This times the output's mean squared gradient is taken off the loss, to reward edges. The thesis uses 5e-5."""
    adversary_weight: float = Field(0.0, ge=0)
    """Above 0, an adversarial loss of this weight joins for the last third of the steps. The thesis uses 0.01."""

    @property
    def reconstructions(self) -> tuple[str, ...]:
        return "plain", "psf"

    def stages(self) -> list[Stage]:
        def loss(output: Tensor, target: Tensor) -> Tensor:
            error = (parts.l1 if self.loss == "l1" else parts.nrmse)(output, target)
            return (
                error - self.gradient_weight * parts.squared_gradient(output).mean() if self.gradient_weight else error
            )

        alone = parts.Stage(loss, parts.adam, self.learning_rate, parts.constant, share=2)
        if not self.adversary_weight:
            return [alone]
        size = min(self.patch or _JUDGED_VOXELS, _JUDGED_VOXELS)
        adversary = parts.Adversary(lambda: VolumeDiscriminator(size), self.adversary_weight, minimax=True)
        return [alone, replace(alone, learning_rate=_ADVERSARIAL_RATE, share=1, adversary=adversary)]


class FourInputs(VolumeNetwork):
    """A 3D network on `plain`, `psf`, the MR and the MR-guided NLM of `psf`. Without an MR the last two are 0."""

    nlm_omega: float = Field(0.5, gt=0)
    """The NLM input counts MR values this far apart as alike, in standard deviations of the MR in the head."""
    nlm_width: int = Field(5, ge=3, le=11)
    """The NLM input averages over a box this many voxels wide; an even width is rounded up."""
    single_image_share: float = Field(0.25, ge=0, le=1)
    """In this fraction of training one reconstruction stands in for both, so that the model serves a lone image too."""
    without: str = Field("none", pattern=r"^(none|(plain|psf|mr|nlm)(\+(plain|psf|mr|nlm))*)$")
    """These inputs are set to zero: none, or any of plain, psf, mr and nlm joined by +. NLM still sees psf and mr."""

    def channels(self, pets: list[np.ndarray], mr: np.ndarray | None, device: Device) -> list[np.ndarray]:
        blank, zeroed = 0 * pets[0], self.without.split("+")
        made = [*pets, blank if mr is None else mr, blank]
        if mr is not None and "nlm" not in zeroed:
            made[3] = guided_nlm(pets[1], mr, self.nlm_omega, self.nlm_width, device)
        return [blank if name in zeroed else image for name, image in zip(_CHANNELS, made, strict=True)]

    def variants(self, inputs: Inputs) -> list[tuple[float, Inputs]]:
        lone = [(self.single_image_share / 2, replace(inputs, pets=(pet, pet))) for pet in inputs.pets]
        return [(1 - self.single_image_share, inputs), *lone]
