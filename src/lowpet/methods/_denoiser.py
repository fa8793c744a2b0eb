"""Methods that make a better image from reconstructed ones."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

lazy import numpy as np

from lowpet.methods._base import Method
from lowpet.runtime.errors import InputError
lazy from lowpet.acquisition.data import Acquisition
lazy from lowpet.image.image import Image
lazy from lowpet.runtime.device import Device

MOST_PARAMETERS = 1 << 31
type Counts = Callable[[], Acquisition] | None


@dataclass(frozen=True, eq=False)
class Inputs:
    """3D images on one grid, with axes along R, A and S."""

    pets: tuple[Image, ...]  # one for each of the method's `reconstructions`
    mr: Image | None = None
    wanted: np.ndarray | None = None  # if given, the only voxels at which the output need be right
    source_voxel_mm: np.ndarray | None = None  # of the PET, before it was put on this grid
    counts: Counts = None  # reads the scan that the images were made from


@dataclass(frozen=True, eq=False)
class Example:
    """Inputs with the image that they should give, and the mask in which that matters."""

    subject: str
    inputs: Inputs
    target: np.ndarray
    brain: np.ndarray
    regions: np.ndarray | None = None  # Region
    self_supervised: bool = False  # there is no better image, so `target` is as noisy as the input


@dataclass(frozen=True, eq=False)
class Estimate:
    image: np.ndarray
    half_width: np.ndarray | None = None  # of the interval that holds the truth nine times in ten
    fallback: str | None = None  # why the method did something safer than usual, and what
    used_mr: bool = False
    chosen: dict[str, Any] = field(default_factory=dict)  # what it settled on for this scan, for the sidecar


@dataclass(frozen=True, eq=False)
class Model:
    """A denoiser that is ready to use, with what it learned and from whom."""

    method: Denoiser
    uses_mr: bool
    weights: dict[str, np.ndarray] = field(default_factory=dict)
    subjects: tuple[str, ...] = ()  # trained, tuned or stopped on
    counts: float | None = None  # prompts of the scans that it learned from
    voxel_mm: tuple[float, ...] | None = None  # the only voxel size that it knows, if that matters
    training: dict[str, Any] = field(default_factory=dict)


class Denoiser(Method):
    mr: ClassVar[Literal["unused", "optional", "either", "required"]]  # one model serves "either" case
    shipped: ClassVar[Path | None] = None  # a model that comes with lowpet
    has_uncertainty: ClassVar[bool] = False
    validates: ClassVar[bool] = False  # whether `fit` needs validation subjects
    uses_counts: ClassVar[Literal["never", "training", "always"]] = "never"

    @property
    def rebinned(self) -> bool:
        """Whether it works from the counts rebinned to 2D."""
        return False

    @property
    def splits_counts(self) -> bool:
        """Whether it can learn from counts alone, by splitting them itself."""
        return False

    def learned_kernels(self, model: Model) -> list[np.ndarray]:
        """Learned 2D kernels that are worth a picture."""
        return []

    @property
    @abstractmethod
    def reconstructions(self) -> tuple[str, ...]:
        """The names, in the config, of the reconstructions that it takes."""

    @property
    @abstractmethod
    def learns(self) -> bool:
        """Whether `fit` has anything to find."""

    def untrained(self) -> Model:
        """A model for use without training data, if the method has one."""
        raise InputError(f"{self.name} must be trained; run a study and give its file in results/models with --model")

    @abstractmethod
    def fit(
        self, train: list[Example], validation: list[Example], seed: int, device: Device, checkpoint: Path | None
    ) -> Model:
        """Learn from `train`, stopping on `validation`. Long work resumes from the checkpoint."""

    def apply(self, inputs: Inputs, model: Model, device: Device) -> np.ndarray:
        """The denoised image, in the units of the inputs. A method supplies either this or `estimate`."""
        return self.estimate(inputs, model, device).image

    def estimate(self, inputs: Inputs, model: Model, device: Device) -> Estimate:
        """`apply`, with what else the method can say."""
        return Estimate(self.apply(inputs, model, device), used_mr=inputs.mr is not None)


class OneInput(Denoiser):
    input: str = "plain"
    """The reconstruction to start from."""

    @property
    def reconstructions(self) -> tuple[str, ...]:
        return (self.input,)
