"""What every method declares."""

from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

from lowpet.runtime.device import Device

REGISTRY: dict[str, type[Method]] = {}


class Method(BaseModel):
    """A method with its settings: the fields are what the config, the command line and model files hold."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    name: ClassVar[str]
    reference: ClassVar[str]
    uses_gpu: ClassVar[bool] = True  # if there is one

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if "name" in vars(cls):
            REGISTRY[cls.name] = cls

    def spec(self) -> dict[str, Any]:
        """What `make_method` takes."""
        return {"method": self.name, **self.model_dump(mode="json")}

    def runs_on(self, device: Device) -> str:
        """What does this method's work, for sidecars."""
        return device.label if self.uses_gpu else "cpu"

    def parameter_count(self) -> int | None:
        """Learned parameters used at inference."""
        return None
