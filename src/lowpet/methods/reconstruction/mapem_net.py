"""MAPEM-Net."""

from pydantic import Field
lazy from torch import nn

from lowpet.methods.reconstruction._unrolled import UnrolledEm
lazy from lowpet.learn.networks.unrolled import Admm


class MapemNet(UnrolledEm):
    name = "mapem-net"
    reference = "Gong et al. 2019b"
    mr = "unused"

    modules: int = Field(8, ge=1, le=100)
    width: int = Field(19, ge=1, le=256)
    """Channels at the finest size of each module's U-net."""
    start_iterations: int = Field(4, ge=0, le=100)

    def build(self) -> nn.Module:
        return Admm(self.modules, self.width, self.strength)
