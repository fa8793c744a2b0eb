"""Where the work runs."""

import logging
from dataclasses import dataclass
from functools import cache
from typing import Literal

lazy import torch

from lowpet.errors import InputError
lazy from lowpet.cuda import Cuda
lazy from lowpet.physics.self_check import check_against_cpu

log = logging.getLogger(__name__)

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


@cache
def choose_device(name: DeviceName) -> Device:
    """`auto` takes a GPU if torch finds one. That is the first of CUDA_VISIBLE_DEVICES, where it is set."""
    if name == "cpu":
        return CPU
    if not torch.cuda.is_available():
        if name == "cuda":
            cause = "no GPU is visible" if torch.version.cuda else "this build of torch has no CUDA"
            raise InputError(f"device: 'cuda' was asked for, but {cause}; choose 'auto' or 'cpu'")
        return CPU
    index = torch.cuda.current_device()
    torch.backends.cudnn.allow_tf32 = False  # its 10-bit products would put images 1e-3 away from the CPU's
    networks, card = f"cuda:{index}", f"cuda ({torch.cuda.get_device_name(index)})"
    try:
        device = Device(networks, Cuda(index), card)
    except ImportError as error:
        log.warning(
            "networks run on the GPU, but projection and NLM stay on the CPU (%s); to move them too, install "
            "lowpet's 'gpu' extra: pip install '.[gpu]' in its checkout",
            error,
        )
        return Device(networks, None, card)
    check_against_cpu(device)
    return device
