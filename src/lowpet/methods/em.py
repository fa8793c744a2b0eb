"""MLEM and OSEM."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pydantic import Field

from lowpet.methods._reconstruction import Reconstruction

if TYPE_CHECKING:
    from torch import Tensor

    from lowpet.physics.model import AcquisitionModel


class Mlem(Reconstruction):
    name = "mlem"
    reference = "Shepp and Vardi 1982"

    iterations: int = Field(100, ge=1, le=10_000)

    def iterates(self, model: AcquisitionModel, counts: Tensor) -> Iterator[Tensor]:
        from lowpet.recon.em import osem

        return osem(model, counts, self.iterations)


class Osem(Reconstruction):
    name = "osem"
    reference = "Hudson and Larkin 1994"

    iterations: int = Field(7, ge=1, le=10_000)
    subsets: int = Field(14, ge=1, le=252)

    def iterates(self, model: AcquisitionModel, counts: Tensor) -> Iterator[Tensor]:
        from lowpet.recon.em import osem

        return osem(model, counts, self.iterations, self.subsets)

    def facts(self, counts: Tensor) -> dict[str, Any]:
        from lowpet.recon.em import usable_subsets

        return {"SubsetsUsed": [usable_subsets(self.subsets, float(counts.sum()))]}
