"""Where the work runs."""

from dataclasses import dataclass
from typing import Literal

lazy from lowpet.runtime.cuda import Cuda

DeviceName = Literal["auto", "cpu", "cuda"]


@dataclass(frozen=True)
class Device:
    """Networks need only torch to use a GPU; projection and NLM need PyCUDA as well."""

    networks: str = "cpu"  # a torch device
    cuda: Cuda | None = None
    card: str = "cpu"

    @property
    def tensors(self) -> str:
        """The torch device of the images and sinograms in a reconstruction."""
        return self.networks if self.cuda else "cpu"

    @property
    def label(self) -> str:
        """What runs projection and NLM, for sidecars. Networks run on `card`."""
        return self.card if self.cuda else "cpu"


CPU = Device()
