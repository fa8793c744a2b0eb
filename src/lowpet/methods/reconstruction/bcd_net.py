"""BCD-Net."""

from typing import Self

from pydantic import Field, model_validator
lazy from torch import nn

from lowpet.methods.reconstruction._unrolled import UnrolledEm
lazy from lowpet.learn.networks.unrolled import Shrinkage, Stepwise, shrinkage_optimiser
lazy from lowpet.learn.parts import Stage, l1, warm_cosine


class BcdNet(UnrolledEm):
    name = "bcd-net"
    reference = "Lim et al. 2020"
    mr = "unused"

    modules: int = Field(10, ge=1, le=100)
    filters: int = Field(78, ge=1, le=512)
    start_iterations: int = Field(4, ge=0, le=100)
    learning_rate: float = Field(1e-2, gt=0)
    """Of the first filters. The thresholds have ten times that, and the last filters a tenth."""

    @model_validator(mode="after")
    def _a_step_for_each(self) -> Self:
        if self.steps < self.modules:
            raise ValueError(f"steps: {self.steps} are too few to train {self.modules} modules in turn")
        return self

    @property
    def sequential(self) -> bool:
        return True

    def build(self) -> nn.Module:
        return Stepwise(lambda: Shrinkage(self.filters), self.modules, self.strength, learned=False)

    def stage(self) -> Stage:
        return Stage(l1, shrinkage_optimiser, self.learning_rate, warm_cosine)
