"""What every method declares, whether it reconstructs or denoises."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict
lazy import numpy as np

from lowpet.methods._cost import Cost, Size
from lowpet.runtime.device import Device
from lowpet.runtime.errors import InputError
lazy from lowpet.acquisition.data import Acquisition
lazy from lowpet.image.image import Image

REGISTRY: dict[str, type[Method]] = {}
MOST_PARAMETERS = 1 << 31
type AcquisitionReader = Callable[[], Acquisition] | None


@dataclass(frozen=True, eq=False)
class Inputs:
    """3D images on one grid, with axes along R, A and S."""

    pets: tuple[Image, ...]  # one for each of the method's `reconstructions`
    mr: Image | None = None
    wanted: np.ndarray | None = None  # if given, the only voxels at which the output need be right
    source_voxel_mm: np.ndarray | None = None  # of the PET, before it was put on this grid


@dataclass(frozen=True, eq=False)
class Example:
    """A scan to learn from, with the image that it should give and the mask in which that matters."""

    subject: str
    inputs: Inputs
    target: np.ndarray
    brain: np.ndarray
    regions: np.ndarray | None = None  # Region
    self_supervised: bool = False  # there is no better image, so `target` is as noisy as the input
    acquisition: AcquisitionReader = None  # for a method that `learns_from_counts`; they are read on demand

    def counts(self) -> Acquisition:
        assert self.acquisition is not None
        return self.acquisition()

    @property
    def voxel_mm(self) -> tuple[float, ...]:
        pets = self.inputs.pets
        return tuple(np.round(pets[0].voxel_mm if pets else self.counts().geometry.grid.voxel_mm, 5).tolist())

    @property
    def prompts(self) -> float:
        pets = self.inputs.pets
        return float(np.mean((pets[0] if pets else self.counts()).facts.get("Prompts", 0)))


@dataclass(frozen=True, eq=False)
class Model:
    """A method that is ready to use, with what it learned and from whom."""

    method: Method
    uses_mr: bool
    weights: dict[str, np.ndarray] = field(default_factory=dict)
    subjects: tuple[str, ...] = ()  # trained, tuned or stopped on
    counts: float | None = None  # prompts of the scans that it learned from
    voxel_mm: tuple[float, ...] | None = None  # the only voxel size that it knows, if that matters
    training: dict[str, Any] = field(default_factory=dict)

    def record(self) -> dict[str, Any]:
        """What a sidecar says of it."""
        training = {f"training_{key}": self.training.get(key) for key in ("steps", "images", "seconds")}
        training |= {key: self.training.get(key) for key in ("parameters", "still_improving")}
        return (
            self.method.spec() | {"training_subjects": list(self.subjects), "training_counts": self.counts} | training
        )

    def check_mr(self, given: bool) -> None:
        if self.uses_mr and not given and self.method.mr != "either":
            raise InputError(
                f"this {self.method.name} needs an MR image; give one with --mr, or use a method or model without MR"
            )


class Method(BaseModel):
    """A method with its settings: the fields are what the config, the command line and model files hold.

    A subclass that sets `name` is registered. The first line of its docstring says what it is for.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    name: ClassVar[str]
    reference: ClassVar[str] = "no published source"
    purpose: ClassVar[str]  # its heading in `lowpet methods`
    recommended: ClassVar[bool] = False
    uses_gpu: ClassVar[bool] = True  # if there is one
    mr: ClassVar[Literal["unused", "optional", "either", "required"]] = "unused"  # one model serves "either" case
    shipped: ClassVar[Path | None] = None  # a model that comes with lowpet
    validates: ClassVar[bool] = False  # whether `fit` needs validation subjects
    learns_from_counts: ClassVar[bool] = False  # whether `fit` reads its examples' acquisitions

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if "name" not in vars(cls):
            return
        if (taken := REGISTRY.get(cls.name, cls)).__module__ != cls.__module__:  # a notebook defines its own again
            raise InputError(f"the method's name {cls.name!r} is taken, in {taken.__module__}; choose another")
        if cls.name != cls.name.lower():
            raise InputError(f"the method's name {cls.name!r} must be in lower case")
        REGISTRY[cls.name] = cls

    @classmethod
    def description(cls) -> str:
        return inspect.cleandoc(cls.__doc__ or "")

    @classmethod
    def about_setting(cls, key: str) -> str:
        """Its sentence, from the nearest class that has one."""
        fields = (kind.model_fields.get(key) for kind in cls.__mro__ if issubclass(kind, Method))
        return next((each.description for each in fields if each and each.description), "")

    def spec(self) -> dict[str, Any]:
        """What `make_method` takes."""
        return {"method": self.name, **self.model_dump(mode="json")}

    def runs_on(self, device: Device) -> str:
        """What does this method's work, for sidecars."""
        return device.label if self.uses_gpu else "cpu"

    def parameter_count(self) -> int | None:
        """Learned parameters used at inference."""
        return None

    def learned_kernels(self, model: Model) -> list[np.ndarray]:
        """Learned 2D kernels that are worth a picture."""
        return []

    @property
    def reconstructions(self) -> tuple[str, ...]:
        """The names, in the config, of the images that it starts from."""
        return ()

    @property
    def learns(self) -> bool:
        """Whether `fit` has anything to find."""
        return False

    @property
    def splits_counts(self) -> bool:
        """Whether it can learn from counts alone, by splitting them itself."""
        return False

    def untrained(self) -> Model:
        """A model for use without training data, if the method has one."""
        if self.learns:
            raise InputError(
                f"{self.name} must be trained; run a study and give its file in results/models with --model"
            )
        return Model(self, self.mr in ("required", "either"))

    def fit(
        self, train: list[Example], validation: list[Example], seed: int, device: Device, checkpoint: Path | None
    ) -> Model:
        """Learn from `train`, stopping on `validation`. Long work resumes from the checkpoint."""
        return self.untrained()

    def cost(self, size: Size) -> Cost:
        """Of using it on one scan."""
        return Cost(500 + 18 * size.image_mb, 5 + size.image_mb / 4)

    def fit_cost(self, size: Size, examples: int) -> Cost:
        """Of `fit`, with this many examples in all."""
        return Cost(20 * examples * size.image_mb, examples * size.image_mb / 3)
