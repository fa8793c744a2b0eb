"""BCD-Net."""

from typing import Self

from pydantic import Field, model_validator
lazy from torch import nn

from lowpet.methods.reconstruction._unrolled import UnrolledEm
lazy from lowpet.learn.networks.unrolled import Shrinkage, Stepwise, shrinkage_optimiser
lazy from lowpet.learn.parts import Stage, l1, warm_cosine


class BcdNet(UnrolledEm):
    """Alternates EM with learned filters and thresholds.

    Each module fuses an EM update with z = sum over k of d_k * soft_threshold(c_k * x, t_k), for 3x3x3 filters c and d.
    The modules are trained one after another.
    """

    name = "bcd-net"
    reference = "Lim et al. 2020"

    modules: int = Field(10, ge=1, le=100)
    """It has this many modules, which count as its iterations."""
    filters: int = Field(78, ge=1, le=512)
    """Each module has this many pairs of filters."""
    start_iterations: int = Field(4, ge=0, le=100)
    learning_rate: float = Field(1e-2, gt=0)
    """The first filters learn at this rate. The thresholds have ten times that, and the last filters a tenth."""

    @model_validator(mode="after")
    def _a_step_for_each(self) -> Self:
        if self.steps < self.modules:
            raise ValueError(f"steps: {self.steps} are too few to train {self.modules} modules in turn")
        return self

    @property
    def sequential(self) -> bool:
        return True

    @property
    def iteration_count(self) -> int:
        return self.modules

    @property
    def network_passes(self) -> int:
        return self.modules

    def build(self) -> nn.Module:
        return Stepwise(lambda: Shrinkage(self.filters), self.modules, self.strength, learned=False)

    def stage(self) -> Stage:
        return Stage(l1, shrinkage_optimiser, self.learning_rate, warm_cosine)
