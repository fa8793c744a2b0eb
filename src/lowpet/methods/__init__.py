"""The registry: lowpet's own methods, those of installed packages, and those of the user's files.

Rule files load it, so its modules import torch, numba and the science code lazily.
"""

import importlib.util
import sys
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

from pydantic import ValidationError

from lowpet.methods._base import REGISTRY, Method
from lowpet.methods._retired import without_retired
from lowpet.runtime.errors import InputError, about, describe

DEFAULT_RECONSTRUCTION, DEFAULT_DENOISER = "aml", "keepnet"


@cache
def all_methods() -> dict[str, type[Method]]:
    for package in (__name__, f"{__name__}.reconstruction", f"{__name__}.denoising"):
        for module in iter_modules(import_module(package).__path__):
            if not module.name.startswith("_"):  # those hold what methods share, and may be slow to import
                import_module(f"{package}.{module.name}")
    for entry in entry_points(group="lowpet.methods"):
        entry.load()
    return REGISTRY


def load_plugin(path: Path | str) -> None:
    """Run a Python file once, so that the methods that it defines are registered."""
    all_methods()
    file = Path(path).expanduser().resolve()
    if not file.is_file() or file.suffix != ".py":
        raise InputError(f"{path}: no such Python file; a plugin is a .py file that defines methods")
    if (name := f"lowpet_plugin_{file.stem}") in sys.modules:
        if sys.modules[name].__file__ != str(file):
            raise InputError(f"{path}: another plugin has the name {file.name}; rename one")
        return
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    with about(path):
        spec.loader.exec_module(module)


def methods_of[Kind: Method](kind: type[Kind]) -> dict[str, type[Kind]]:
    return {name: method for name, method in all_methods().items() if issubclass(method, kind)}


def make_method[Kind: Method](kind: type[Kind], spec: dict[str, Any]) -> Kind:
    """From its name, under the key `method`, and its settings."""
    settings, known = dict(spec), methods_of(kind)
    if (name := str(settings.pop("method", None)).lower()) not in known:
        raise InputError(f"method: {name!r} is not a {kind.__name__.lower()}; choose from {', '.join(known)}")
    try:
        return known[name](**without_retired(name, settings))
    except ValidationError as error:
        raise InputError("; ".join(describe(error, known[name]))) from None
