"""Running a regularised or learned reconstruction like a plain one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from lowpet.acquisition.data import Acquisition
from lowpet.api.denoising import denoise
from lowpet.image.image import Image
from lowpet.image.registration import register
from lowpet.methods import methods_of
from lowpet.methods._denoiser import Denoiser, Model
from lowpet.methods.reconstruction.em import Osem
from lowpet.runtime.device import Device
from lowpet.runtime.errors import InputError

_FIRST = Osem(iterations=2)  # enough for the scale of the uptake, the body's outline and registration


@dataclass(frozen=True, eq=False)
class Guided:
    is_activity: ClassVar[bool] = True

    model: Model
    mr: Image | None  # on any grid
    facts: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.name not in self.names():
            raise InputError(f"{self.name} works on images; reconstruct first, and then run 'lowpet denoise'")
        if self.mr is None and self.model.uses_mr and self.model.method.mr != "either":
            raise InputError(f"this {self.name} needs an MR image; give one with --mr")

    @staticmethod
    def names() -> list[str]:
        return [name for name, kind in methods_of(Denoiser).items() if kind.uses_counts == "always"]

    @property
    def name(self) -> str:
        return self.model.method.name

    def registered(self, scan: Acquisition, device: Device) -> Guided:
        assert self.mr is not None
        transform = register(self.mr, _FIRST.run(scan, device)[0]).moving_to_fixed
        return Guided(self.model, self.mr.moved(transform), {"MovingToFixedRAS": transform.tolist()})

    def run(self, scan: Acquisition, device: Device, keep: Sequence[int] = ()) -> tuple[Image, None]:
        image = denoise([_FIRST.run(scan, device)[0]], self.mr, self.model, device, counts=lambda: scan)
        return image.with_facts(**self.facts), None
