"""The named methods of a study, with sweeps expanded and every setting filled in."""

import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from lowpet.io.models import read_model
from lowpet.methods import DEFAULT_RECONSTRUCTION, all_methods, make_method, methods_of
from lowpet.methods._base import Method
from lowpet.methods._reconstruction import Reconstruction
from lowpet.runtime.errors import InputError, describe
from lowpet.study.config import NAME, Config, Reference, listed
from lowpet.study.quantities import Level

NOISE_FREE = "noise-free"  # a level of phantoms that has no counts
VARIED = "varied"  # a level of the training phantoms, at which each realisation is another head, dose and tracer
HALVES = "-a", "-b"  # end the names of the two levels that another's counts are split into
STANDARD: dict[str, dict[str, Any]] = {
    "plain": {"iterations": 7, "psf_mm": 2.5},
    "psf": {"iterations": 21, "psf_mm": 4.5},
}
_MOST_IN_SWEEP = 500

_Level = Annotated[
    str, BeforeValidator(lambda v: str(v).lower() if str(v).lower() in (NOISE_FREE, VARIED) else str(Level.parse(v)))
]
_Count = Annotated[int, Field(ge=1, le=1000)]


class Options(BaseModel):
    """What an entry of `methods` can say beyond its method's settings."""

    levels: Annotated[list[_Level], BeforeValidator(listed)] | None = None  # the only ones at which phantoms get it
    trained_at: _Level | None = None  # in place of the level nearest to each image's counts
    target: Annotated[Reference | Literal["split"], BeforeValidator(lambda value: str(value).lower())] | None = None
    subjects: _Count | None = None  # it learns from only the first of the training subjects
    realisations: _Count | None = None  # of each training subject
    uncertainty: bool | None = None  # also save the half-width of each voxel's interval
    repeat: _Count | None = None  # does nothing but tell retrainings apart; each has its own seed


class Entry(Options):
    spec: dict[str, Any]
    keep: Annotated[list[Annotated[int, Field(ge=1)]], AfterValidator(lambda kept: sorted(set(kept)))] = []
    model: str | None = None
    model_uses_mr: bool = False
    sweep: str | None = None  # the name in the config, if that entry listed several values
    swept: dict[str, Any] = {}  # this one's values

    def options(self) -> dict[str, Any]:
        return self.model_dump(include={*Options.model_fields, "sweep", "keep"}, exclude_defaults=True)


def _entry(method: Method, keep: object, **more: Any) -> Entry:
    entry = Entry(spec=method.spec(), keep=listed(keep), **more)
    if entry.keep and not isinstance(method, Reconstruction):
        raise InputError(f"keep: {method.name} is no reconstruction, and has no iterations to keep")
    if isinstance(method, Reconstruction) and max(entry.keep, default=0) > method.iteration_count:
        raise InputError(f"keep: {max(entry.keep)} is past the last iteration, {method.iteration_count}")
    return entry


def _reconstruction(label: str, settings: dict[str, Any]) -> Iterator[tuple[str, Entry]]:
    keep = settings.pop("keep", None)
    method = make_method(Reconstruction, {"method": label} | settings)
    if method.validates:
        raise InputError(f"{method.name} must be trained; list it under 'methods'")
    yield label, _entry(method, keep)


def _compared(label: str, settings: dict[str, Any], defaults: dict[str, Any]) -> Entry:
    options = {key: value for key, value in (defaults | settings).items() if key in Options.model_fields}
    settings = {key: value for key, value in settings.items() if key not in options}
    keep = settings.pop("keep", None)
    if (path := settings.pop("model", None)) is None:
        settings = {"method": label} | settings
        kind = all_methods().get(str(settings["method"]).lower())
        taken = {key: value for key, value in defaults.items() if kind and key in kind.model_fields}
        return _entry(make_method(Method, taken | settings), keep, **options)
    model = read_model(Path(str(path)))
    if others := [key for key, value in settings.items() if (key, value) != ("method", model.method.name)]:
        raise InputError(f"{others[0]}: the model, a {model.method.name}, brings its own settings; remove this one")
    return _entry(model.method, keep, model=str(path), model_uses_mr=model.uses_mr, **options)


def _swept(label: str, settings: dict[str, Any], defaults: dict[str, Any]) -> Iterator[tuple[str, Entry]]:
    """One entry, or one for each combination of the values that it lists."""
    lists = {key: value for key, value in settings.items() if isinstance(value, list) and key not in ("levels", "keep")}
    if not lists:
        yield label, _compared(label, settings, defaults)
        return
    if not 0 < (count := math.prod(map(len, lists.values()))) <= _MOST_IN_SWEEP:
        raise InputError(f"its lists make {count} combinations; a sweep has 1 to {_MOST_IN_SWEEP}")
    for values in product(*lists.values()):
        chosen = dict(zip(lists, values, strict=True))
        entry = _compared(label, settings | chosen, defaults)
        swept = {key: (entry.spec | entry.options()).get(key, value) for key, value in chosen.items()}
        parts = [Path(value).stem if key == "model" else str(value) for key, value in swept.items()]
        if "model" in swept:  # its path can hold a name
            swept["model"] = Path(swept["model"]).stem
        name = re.sub(r"[^A-Za-z0-9_-]", "p", "-".join([label, *(part.removesuffix(".0") for part in parts)]))
        yield name, entry.model_copy(update={"sweep": label, "swept": swept})


def _entries(
    section: str,
    given: dict[str, dict[str, Any] | None],
    make: Callable[[str, dict[str, Any]], Iterator[tuple[str, Entry]]],
    problems: list[str],
) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for label, settings in given.items():
        try:
            for name, entry in make(label, dict(settings or {})):
                if not re.fullmatch(NAME, label) or not re.fullmatch(NAME, name):
                    raise InputError("a name may have only letters, digits, - and _, and up to 64 of them")
                if name.lower() in map(str.lower, entries):
                    raise InputError(f"the name '{name}' comes up twice; rename one, or list each value once")
                entries[name] = entry
        except ValidationError as error:
            problems += [f"config: {section}.{label}: {line}" for line in describe(error, Entry)]
        except InputError as error:
            problems.append(f"config: {section}.{label}: {error}")
    return entries


def method_entries(config: Config, measured: bool, problems: list[str]) -> tuple[dict[str, Entry], dict[str, Entry]]:
    """Those of the config's `reconstructions`, and of its `methods`.

    A study with `measured` listmode reconstructs by the default method. One without keeps to OSEM, like the thesis.
    """
    given, default = {**STANDARD, **config.reconstructions}, DEFAULT_RECONSTRUCTION if measured else "osem"
    for label, standard in STANDARD.items():
        own = config.reconstructions.get(label) or {}
        name = str(own.get("method", default)).lower()
        kind = methods_of(Reconstruction).get(name)
        psf = {"psf_mm": standard["psf_mm"]} if kind and "psf_mm" in kind.model_fields else {}
        given[label] = {"method": name} | (standard if name in (DEFAULT_RECONSTRUCTION, "osem") else psf) | own
    settable = {*Options.model_fields, *(key for kind in all_methods().values() for key in kind.model_fields)}
    problems += [f"config: defaults.{key}: no method has this setting" for key in config.defaults.keys() - settable]
    reconstructions = _entries("reconstructions", given, _reconstruction, problems)
    compared = _entries("methods", config.methods, partial(_swept, defaults=config.defaults), problems)
    for label, entry in compared.items():
        if label.lower() in map(str.lower, given):
            problems.append(f"config: methods.{label}: a reconstruction has this name too; rename one")
        for needed in make_method(Method, entry.spec).reconstructions:
            if needed not in given:
                problems.append(
                    f"config: methods.{label}: there is no reconstruction '{needed}'; choose from {', '.join(given)}"
                )
    return reconstructions, compared
