"""The registry. Every module in this package is loaded, and each Method subclass with a `name` is entered.

Rule files load it, so its modules import torch, numba and the science code lazily.
"""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from pydantic import ValidationError

from lowpet.methods._base import REGISTRY, Method
from lowpet.runtime.errors import InputError, describe


@cache
def all_methods() -> dict[str, type[Method]]:
    for package in (__name__, f"{__name__}.reconstruction", f"{__name__}.denoising"):
        for module in iter_modules(import_module(package).__path__):
            import_module(f"{package}.{module.name}")
    return REGISTRY


def methods_of[Kind: Method](kind: type[Kind]) -> dict[str, type[Kind]]:
    return {name: method for name, method in all_methods().items() if issubclass(method, kind)}


def make_method[Kind: Method](kind: type[Kind], spec: dict[str, Any]) -> Kind:
    """From its name, under the key `method`, and its settings."""
    settings, known = dict(spec), methods_of(kind)
    if (name := str(settings.pop("method", None)).lower()) not in known:
        raise InputError(f"method: {name!r} is not a {kind.__name__.lower()}; choose from {', '.join(known)}")
    try:
        return known[name](**settings)
    except ValidationError as error:
        raise InputError("; ".join(describe(error, known[name]))) from None
