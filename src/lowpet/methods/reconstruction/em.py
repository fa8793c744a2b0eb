"""MLEM and OSEM."""

from collections.abc import Iterator
from typing import Any

from pydantic import Field
lazy from torch import Tensor

from lowpet.methods._reconstruction import Reconstruction
lazy from lowpet.acquisition.model import AcquisitionModel
lazy from lowpet.recon.em import osem, usable_subsets


class Mlem(Reconstruction):
    name = "mlem"
    reference = "Shepp and Vardi 1982"

    iterations: int = Field(100, ge=1, le=10_000)

    def iterates(self, model: AcquisitionModel, counts: Tensor) -> Iterator[Tensor]:
        return osem(model, counts, self.iterations)


class Osem(Reconstruction):
    name = "osem"
    reference = "Hudson and Larkin 1994"

    iterations: int = Field(7, ge=1, le=10_000)
    subsets: int = Field(14, ge=1, le=252)

    def iterates(self, model: AcquisitionModel, counts: Tensor) -> Iterator[Tensor]:
        return osem(model, counts, self.iterations, self.subsets)

    def facts(self, counts: Tensor) -> dict[str, Any]:
        return {"SubsetsUsed": [usable_subsets(self.subsets, float(counts.sum()))]}
