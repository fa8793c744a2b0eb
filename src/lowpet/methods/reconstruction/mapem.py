"""De Pierro's MAP-EM."""

from abc import abstractmethod
from collections.abc import Callable, Sequence

from pydantic import Field
lazy from torch import Tensor

from lowpet.methods._reconstruction import picked
from lowpet.methods._tuned import Strength
from lowpet.methods.reconstruction._regularised import Regularised
lazy from lowpet.recon.map_em import map_em, smooth_start
lazy from lowpet.recon.neighbours import Neighbours
lazy from lowpet.recon.priors import Prior, QuadraticPrior
lazy from lowpet.recon.problem import Problem


class MapEm(Regularised):
    """It maximises log-likelihood(x) - beta * R(x). A subclass supplies the `prior` R."""

    strength = Strength("beta", low=0.003, high=300.0, untuned=0.5, tolerance=0.25)

    beta: float | None = Field(None, ge=0)
    """The prior has this weight, at a typical uptake of 1. If left out it is tuned, or found from held-out counts."""

    @abstractmethod
    def prior(self, problem: Problem) -> Prior: ...

    def solver(self, problem: Problem, iterations: Sequence[int]) -> Callable[[float], list[Tensor]]:
        given, start = (problem.model, problem.counts, self.prior(problem)), smooth_start(problem.model, problem.counts)
        return lambda beta: picked(map_em(*given, beta, self.iterations, self.subsets, start), iterations)


class MapemQuadratic(MapEm):
    """Smooths while it reconstructs.

    It maximises log-likelihood(x) - beta / 8 * sum over j and l of (x[j] - x[l])^2, where l runs over the 26 neighbours
    of each voxel j in the body. It starts from 14 EM updates, smoothed by 8 mm.
    """

    name = "mapem-quadratic"
    reference = "De Pierro 1995"

    def prior(self, problem: Problem) -> Prior:
        return QuadraticPrior(Neighbours.most_similar(problem.body, problem.body, 26))


class MapemBowsher(MapEm):
    """Smooths within the tissues that the MR shows.

    It maximises log-likelihood(x) - beta / 8 * sum over j and l of w[j, l] (x[j] - x[l])^2. The weight w is 1 for
    the neighbours l whose MR values are nearest to that of voxel j and else 0, averaged with its transpose.
    """

    name = "mapem-bowsher"
    reference = "De Pierro 1995; Bowsher et al. 2004"
    mr = "required"
    recommended = True

    neighbours: int = Field(8, ge=1, le=26)
    """Each voxel is smoothed with this many of its 26 neighbours."""
    asymmetric: bool = False
    """The weights stay as each voxel chooses them. No objective is then certain to rise."""

    def prior(self, problem: Problem) -> Prior:
        assert problem.mr is not None
        prior = QuadraticPrior(Neighbours.most_similar(problem.mr, problem.body, self.neighbours))
        return prior if self.asymmetric else prior.symmetric()
