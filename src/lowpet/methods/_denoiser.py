"""Methods that make a better image from reconstructed ones."""

from dataclasses import dataclass
from typing import ClassVar

lazy import numpy as np

from lowpet.methods._base import Example as Example
from lowpet.methods._base import Inputs as Inputs
from lowpet.methods._base import Method
from lowpet.methods._base import Model as Model
lazy from lowpet.runtime.device import Device


@dataclass(frozen=True, eq=False)
class Estimate:
    image: np.ndarray
    half_width: np.ndarray | None = None  # of the interval that holds the truth nine times in ten
    fallback: str | None = None  # why the method did something safer than usual, and what
    used_mr: bool = False


class Denoiser(Method):
    """A subclass supplies `apply`, or `estimate` if it has more to say than the image."""

    purpose = "Filters"
    has_uncertainty: ClassVar[bool] = False

    @property
    def reconstructions(self) -> tuple[str, ...]:
        return ("plain",)

    def apply(self, inputs: Inputs, model: Model, device: Device) -> np.ndarray:
        """The denoised image, in the units of the inputs."""
        return self.estimate(inputs, model, device).image

    def estimate(self, inputs: Inputs, model: Model, device: Device) -> Estimate:
        return Estimate(self.apply(inputs, model, device), used_mr=inputs.mr is not None)


class OneInput(Denoiser):
    input: str = "plain"
    """In a study, it starts from the reconstruction of this name."""

    @property
    def reconstructions(self) -> tuple[str, ...]:
        return (self.input,)
