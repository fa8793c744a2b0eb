"""lowpet: from PET listmode data to denoised, quantitative images."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Loaded on first use, so that the command line and the workflow's rule files start without torch or numba.
_HOMES = {
    "MMR": "physics.scanner",
    "Scanner": "physics.scanner",
    "Grid": "physics.grid",
    "Projector": "physics.projector",
    "AcquisitionModel": "physics.model",
    "Volume": "image.volume",
    "InputError": "errors",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lowpet' has no attribute {name!r}")
    return getattr(import_module(f"lowpet.{_HOMES[name]}"), name)
