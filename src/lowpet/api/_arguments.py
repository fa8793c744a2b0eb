"""From what a caller gives to what a method takes."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from lowpet.io.models import read_model
from lowpet.methods import DEFAULT_DENOISER, DEFAULT_RECONSTRUCTION, all_methods, make_method
from lowpet.methods._base import Method, Model
from lowpet.methods._reconstruction import Reconstruction
from lowpet.runtime.device import Device, DeviceName
from lowpet.runtime.errors import InputError, about
lazy from lowpet.projectors.devices import choose_device


def _refuse_other_kind(method: type[Method] | None, kind: type[Method]) -> None:
    if method is None or issubclass(method, kind):
        return
    if issubclass(method, Reconstruction):
        raise InputError(f"{method.name} works from the counts; run 'lowpet recon --method {method.name}' on them")
    raise InputError(f"{method.name} works on images; reconstruct first, and then run 'lowpet denoise'")


def chosen_model(
    kind: type[Method], method: str | Method | None, model: str | Path | Model | None, settings: dict[str, Any]
) -> Model:
    """A stored model, or a method that needs none."""
    if model is not None:
        stored = model if isinstance(model, Model) else read_model(Path(model))
        _refuse_other_kind(type(stored.method), kind)
        if settings or str(getattr(method, "name", method or stored.method.name)).lower() != stored.method.name:
            raise InputError(f"the model is a {stored.method.name} with settings of its own; drop --method and --set")
        return stored
    default = DEFAULT_RECONSTRUCTION if kind is Reconstruction else DEFAULT_DENOISER
    spec = method.spec() if isinstance(method, Method) else {"method": method or default}
    _refuse_other_kind(all_methods().get(str(spec["method"]).lower()), kind)
    if isinstance(method, Method) and not settings:
        return method.untrained()
    with about(f"{default}, the default method") if method is None else nullcontext():
        chosen = make_method(kind, spec | settings)
    return chosen.untrained()


def chosen_device(device: DeviceName | Device, method: Method) -> Device:
    """A method that has no use for a GPU does not wait for one to start."""
    if isinstance(device, Device):
        return device
    return choose_device("cpu" if device == "auto" and not method.uses_gpu else device)
