"""MAPEM-Net."""

from pydantic import Field
lazy from torch import nn

from lowpet.methods.reconstruction._unrolled import UnrolledEm
lazy from lowpet.learn.networks.unrolled import Admm


class MapemNet(UnrolledEm):
    """Rounds of ADMM, each with a 3D U-net as its denoiser.

    In each module, EM updates are fused with z - u; then z = U-net(x + u) and u' = u + x - z.
    """

    name = "mapem-net"
    reference = "Gong et al. 2019b"

    modules: int = Field(8, ge=1, le=100)
    """It has this many rounds, which count as its iterations."""
    width: int = Field(19, ge=1, le=256)
    """The finest level of each module's U-net has this many channels."""
    start_iterations: int = Field(4, ge=0, le=100)

    @property
    def iteration_count(self) -> int:
        return self.modules

    @property
    def network_passes(self) -> int:
        return 2 * self.modules

    def build(self) -> nn.Module:
        return Admm(self.modules, self.width, self.strength)
