"""De Pierro's MAP-EM."""

from collections.abc import Callable
from typing import ClassVar, Literal

from pydantic import Field
lazy from torch import Tensor

from lowpet.methods._filter import Strength
from lowpet.methods.reconstruction._regularised import Regularised
lazy from lowpet.recon.em import last
lazy from lowpet.recon.neighbours import Neighbours
lazy from lowpet.recon.priors import map_em, smooth_start, symmetric
lazy from lowpet.recon.problem import Problem


class MapemQuadratic(Regularised):
    name = "mapem-quadratic"
    reference = "De Pierro 1995"
    mr: ClassVar[Literal["unused", "required"]] = "unused"
    strength = Strength("beta", low=0.003, high=300.0, untuned=0.5, tolerance=0.25)

    beta: float | None = Field(None, ge=0)
    """The prior's weight, for an image whose typical uptake is 1. Tuned, or found from held-out counts, if left out."""

    def solver(self, problem: Problem) -> Callable[[float], Tensor]:
        guide = problem.body if problem.mr is None or self.mr == "unused" else problem.mr
        neighbours, unit = Neighbours.alike(guide, problem.body, getattr(self, "neighbours", 26)), Neighbours.FULL
        if self.mr != "unused" and not getattr(self, "asymmetric", False):
            neighbours, unit = symmetric(neighbours), 2 * unit
        given, start = (problem.model, problem.counts, neighbours), smooth_start(problem.model, problem.counts)
        return lambda beta: last(map_em(*given, beta / unit, self.iterations, self.subsets, start))


class MapemBowsher(MapemQuadratic):
    name = "mapem-bowsher"
    reference = "De Pierro 1995; Bowsher et al. 2004"
    mr = "required"

    neighbours: int = Field(8, ge=1, le=26)
    """Of a voxel's 26, the number with the most alike MR values, which it is smoothed with."""
    asymmetric: bool = False
    """Leave the weights as each voxel chooses them. No objective is then certain to rise."""
