"""Denoisers with one strength."""

from collections.abc import Callable

from lowpet.methods._base import Example, Model
from lowpet.methods._denoiser import OneInput
from lowpet.methods._tuned import Strength as Strength
from lowpet.methods._tuned import Tuned, squared_nrmse
lazy from lowpet.runtime.device import Device


class Filter(OneInput, Tuned):
    """A subclass supplies `apply`, and names the `strength` to tune."""

    def untrained(self) -> Model:
        return self._at(self.strength.untuned) if self.learns else super().untrained()

    def error(self, example: Example, device: Device) -> Callable[[float], float]:
        def error(strength: float) -> float:
            method = self.model_copy(update=self._setting(strength))
            return squared_nrmse(method.apply(example.inputs, method.untrained(), device), example)

        return error
