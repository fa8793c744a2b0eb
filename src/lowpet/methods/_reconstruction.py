"""Methods that make an image from counts."""

import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field
lazy import numpy as np
lazy from torch import Tensor

from lowpet.methods._base import Method, Model
from lowpet.methods._cost import Cost, Size, em_cost
from lowpet.runtime.errors import InputError
from lowpet.runtime.warnings import recording, warn, with_warnings
lazy from lowpet.acquisition.data import Acquisition
lazy from lowpet.acquisition.model import AcquisitionModel
lazy from lowpet.image.gaussian import smooth
lazy from lowpet.image.image import Image
lazy from lowpet.recon.excess import count_excess
lazy from lowpet.runtime.device import Device
lazy from lowpet.runtime.tensors import as_tensor

Iterations = Annotated[int, Field(ge=1, le=10_000, description="It makes this many passes through the counts.")]
Subsets = Annotated[int, Field(ge=1, le=252, description="Each iteration has this many updates, by ordered subsets.")]
PsfMm = Annotated[
    float, Field(ge=0, le=30, description="The model has a Gaussian point spread function of this FWHM; 0 is none.")
]
_VOXEL_TOLERANCE = 0.1
type _Acquisition = Acquisition  # a dataclass would import the class itself, and torch with it


@dataclass(frozen=True, eq=False)
class Request:
    """What a reconstruction is asked for."""

    acquisition: _Acquisition
    iterations: Sequence[int]  # whose images to give: counted from 1, in order, and ending with the last
    mr: Image | None = None  # on any grid
    wanted: np.ndarray | None = None  # if given, the only voxels of the result that need be right


@dataclass(frozen=True, eq=False)
class Solution:
    images: list[np.ndarray]  # of the iterations asked for: (x, y, z) along the scanner's axes
    facts: dict[str, Any] = field(default_factory=dict)  # for the sidecar
    chosen: dict[str, Any] = field(default_factory=dict)  # settings that it found for this scan


def picked(iterates: Iterable[Tensor], iterations: Sequence[int]) -> list[Tensor]:
    """Copies of the iterates of these numbers."""
    return [image.detach().clone() for number, image in enumerate(iterates, 1) if number in iterations]


class Reconstruction(Method):
    """A subclass supplies `solve`. An iterative algorithm needs only `Iterative.iterates`."""

    purpose = "Reconstructions"
    learns_from_counts = True
    needs: ClassVar[Literal["sinograms", "time of flight"] | None] = None
    is_activity: ClassVar[bool] = True  # if not, its images are saved, but not scored or shown

    @property
    def iteration_count(self) -> int:
        return getattr(self, "iterations", 1)

    @property
    def rebinned(self) -> bool:
        """Whether it works from the counts rebinned to 2D."""
        return False

    @property
    def data_needed(self) -> str | None:
        return "sinograms" if self.rebinned else self.needs

    @abstractmethod
    def solve(self, request: Request, model: Model, device: Device) -> Solution: ...

    def cost(self, size: Size) -> Cost:
        return em_cost(size, self.iteration_count, getattr(self, "subsets", 1))

    def run(
        self,
        acquisition: Acquisition,
        device: Device,
        keep: Sequence[int] = (),
        mr: Image | None = None,
        model: Model | None = None,
        wanted: np.ndarray | None = None,
    ) -> tuple[Image, Image | None]:
        """The image, and a 4D image of the iterations in `keep`, counted from 1, if there are any."""
        model, geometry, began = model or self.untrained(), acquisition.geometry, time.monotonic()
        self.check(model, mr is not None, keep)
        numbers = sorted({*keep, self.iteration_count})
        with recording() as warnings:
            voxel_mm = geometry.grid.voxel_mm
            if model.voxel_mm and not np.allclose(voxel_mm, model.voxel_mm, rtol=_VOXEL_TOLERANCE):
                warn(f"the model learned on voxels of {model.voxel_mm[0]:.2f} mm, and these have {voxel_mm[0]:.2f}")
            solution = self.solve(Request(acquisition, numbers, mr, wanted), model, device)
        settings = self.model_dump(mode="json") | solution.chosen
        record = model.record() | {"uses_mr": mr is not None, "rebinned": self.rebinned}
        facts = acquisition.facts | {
            "ReconMethodName": self.name,
            "ReconMethodParameterLabels": list(settings),
            "ReconMethodParameterValues": list(settings.values()),
            "ReconMethodParameterUnits": ["mm" if key.endswith("_mm") else "none" for key in settings],
            "ReconFilterType": "none",
            "ReconModel": record if model.uses_mr or model.training or self.rebinned else None,
            "ReconChosen": [solution.chosen] if solution.chosen else None,
            "Device": self.runs_on(device),
            "ComputeSeconds": round(time.monotonic() - began, 2),
        }
        facts = {key: value for key, value in (facts | solution.facts).items() if value is not None}
        final = geometry.to_image(solution.images[-1], with_warnings(facts, warnings))
        kept = [geometry.to_image(image).data for n, image in zip(numbers, solution.images, strict=True) if n in keep]
        return final, final.with_data(np.stack(kept, -1)).with_facts(Iterations=sorted(set(keep))) if kept else None

    def check(self, model: Model, has_mr: bool, keep: Sequence[int]) -> None:
        """Refuse a request that it cannot meet, before any work."""
        if not all(1 <= number <= self.iteration_count for number in keep):
            raise InputError(f"cannot keep iterations {list(keep)}; there are 1 to {self.iteration_count}")
        if has_mr and not model.uses_mr:
            raise InputError(f"this {self.name} does not use an MR; drop --mr, or choose mapem-bowsher or kem")
        model.check_mr(has_mr)


class Iterative(Reconstruction):
    """An algorithm on the acquisition model alone. A subclass supplies `iterates`, and a default for `iterations`."""

    iterations: Iterations
    psf_mm: PsfMm = 2.5
    fwhm_mm: float = Field(0.0, ge=0, le=100)
    """The result is smoothed by a Gaussian post-filter of this FWHM; 0 is none."""

    @abstractmethod
    def iterates(self, model: AcquisitionModel, counts: Tensor) -> Iterator[Tensor]:
        """The image after each iteration."""

    def facts(self, counts: Tensor) -> dict[str, Any]:
        """What the sidecar should say, beyond the settings."""
        return {}

    def solve(self, request: Request, model: Model, device: Device) -> Solution:
        counts = as_tensor(request.acquisition.counts).to(device.tensors)
        system = request.acquisition.model(self.psf_mm, device)
        tensors = picked(self.iterates(system, counts), request.iterations)
        if len(tensors) < len(request.iterations):
            raise InputError(f"{self.name} gave fewer images than its {self.iterations} iterations")
        facts = self.facts(counts) | {"CountExcess": [count_excess(system, counts, tensors[-1])]}
        images = [each.cpu().numpy() for each in tensors]
        if self.fwhm_mm:
            images = [smooth(each, self.fwhm_mm, system.projector.grid.voxel_mm) for each in images]
            facts |= {"ReconFilterType": "Gaussian", "ReconFilterSize": self.fwhm_mm}
        return Solution(images, facts)
