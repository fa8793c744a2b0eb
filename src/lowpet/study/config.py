"""A study's settings. These models are the schema; workflow/schemas/config.schema.json is made from them."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from lowpet.device import DeviceName
from lowpet.errors import InputError, describe
from lowpet.io.models import read_model
from lowpet.methods import make_method
from lowpet.methods._denoiser import Denoiser
from lowpet.methods._reconstruction import Reconstruction
from lowpet.physics.scanner import MMR_VOXEL_MM
from lowpet.study.quantities import Level

NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"  # of a subject or a method: safe in paths, commands and spreadsheets


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _levels(value: object) -> list[str]:
    return list(dict.fromkeys(str(Level.parse(item)) for item in _listed(value)))


Levels = Annotated[list[str], BeforeValidator(_levels, json_schema_input_type=list[str | float] | str | float)]
Reference = Literal["truth", "full-count"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: object, info: Any) -> object:
        """A heading whose lines are all commented out reads as null. A choice may be in any case, or in quotes."""
        field = cls.model_fields[info.field_name]
        if get_origin(field.annotation) is Literal:
            return next((choice for choice in get_args(field.annotation) if str(choice) == str(value).lower()), value)
        return field.default if value is None and isinstance(field.default, Section | dict) else value


class Phantoms(Section):
    train: int = Field(3, ge=1, le=1000)
    """Simulated heads to learn from. They are made only if no measured scan has the split 'train'."""
    validation: int = Field(1, ge=1, le=1000)
    """Simulated heads on which training is stopped."""
    test: int = Field(0, ge=0, le=1000)
    """Simulated heads to score."""
    counts: Levels = ["30M"]
    """Prompts in each simulated scan. A fraction is of 300M."""
    realisations: int = Field(2, ge=1, le=1000)
    """Noise realisations at each count level."""
    reduce: Literal["time", "dose"] = "time"
    """How the counts fall. A lower dose has a smaller share of randoms than a shorter scan."""
    hot_lesions: int = Field(6, ge=0, le=100)
    cold_lesions: int = Field(2, ge=0, le=100)
    target: Reference = "truth"
    """What methods learn to give: the phantom, or the plain reconstruction of 300M counts."""
    references: Annotated[list[Reference], BeforeValidator(_listed), Field(min_length=1)] = ["truth"]
    """What the tables compare with."""


class Measured(Section):
    levels: Levels = ["10%"]
    """Samples to draw from each scan that has a split, as prompts or as a fraction."""
    realisations: int = Field(2, ge=1, le=1000)
    draw: Literal["thinning", "bootstrap"] = "thinning"
    """Without replacement, or with."""
    reference: Literal["held-out", "whole-scan"] = "held-out"
    """The image that samples are scored against and trained towards: from events that no sample draws on, or all."""
    held_out_share: float = Field(0.5, gt=0, lt=1)
    voxel_mm: float = Field(MMR_VOXEL_MM, ge=0.5, le=10)
    """Transaxial voxel size."""
    scatter: bool = True
    calibration_factor: float = Field(1.0, gt=0)
    """A site's own factor, which multiplies the images."""
    register_mr: bool = True
    """Align each MR with its PET; if false it is placed by its affine."""
    realign_to: int | None = Field(None, ge=1)
    """Realign a scan's frames to this one, counted from 1, and sum them."""


class Config(Section):
    format: Literal[1] = 1
    seed: int = 0
    """Every job's seed follows from this and the job's name."""
    device: DeviceName = "auto"
    results: str = Field("results", pattern=r"^[^{}]+$")
    """The folder for everything that a run makes."""
    scans: str | None = None
    """The table of measured scans; config/scans.tsv if that exists."""
    phantoms: Phantoms = Phantoms()
    measured: Measured = Measured()
    reconstructions: dict[str, dict[str, Any] | None] = {}
    """Settings by name. 'plain' and 'psf' always exist. 'keep' lists iterations to save."""
    methods: dict[str, dict[str, Any] | None] = {"gaussian": {}, "nlm": {}, "micronet": {}}
    """Settings by name. 'method' is needed if the name is not the method's. 'model' is a file to use as it is."""

    @field_validator("methods", mode="before")
    @classmethod
    def _names_alone(cls, value: object) -> object:
        names = _listed(value)
        return {name: {} for name in names} if value is not None and all(isinstance(n, str) for n in names) else value


_STANDARD: dict[str, dict[str, Any]] = {
    "plain": {"method": "osem", "iterations": 7, "psf_mm": 2.5},
    "psf": {"method": "osem", "iterations": 21, "psf_mm": 4.5},
}


class Entry(BaseModel):
    """A named method of a study, with every setting filled in."""

    spec: dict[str, Any]
    keep: list[Annotated[int, Field(ge=1)]] = []
    model: str | None = None
    model_uses_mr: bool = False


def parse_config(values: dict[str, Any], problems: list[str]) -> Config:
    """Wrong values are reported and replaced by their defaults, so that the other checks can still run."""
    values = {str(key): value for key, value in values.items()}
    while True:
        try:
            return Config.model_validate(values)
        except ValidationError as error:
            problems += [f"config: {line}" for line in describe(error, Config)]
            for problem in error.errors():
                values = {key: value for key, value in values.items() if key != problem["loc"][0]}


def _reconstruction(label: str, settings: dict[str, Any]) -> Entry:
    keep = _listed(settings.pop("keep", None))
    entry = Entry(spec=make_method(Reconstruction, {"method": label} | settings).spec(), keep=keep)
    if max(entry.keep, default=0) > entry.spec["iterations"]:
        raise InputError(f"keep: {max(entry.keep)} is past the last iteration, {entry.spec['iterations']}")
    return entry


def _denoiser(label: str, settings: dict[str, Any]) -> Entry:
    if (path := settings.pop("model", None)) is None:
        return Entry(spec=make_method(Denoiser, {"method": label} | settings).spec())
    model = read_model(Path(str(path)))
    if others := [key for key, value in settings.items() if (key, value) != ("method", model.method.name)]:
        raise InputError(f"{others[0]}: the model, a {model.method.name}, brings its own settings; remove this one")
    return Entry(spec=model.method.spec(), model=str(path), model_uses_mr=model.uses_mr)


def _entries(
    section: str,
    given: dict[str, dict[str, Any] | None],
    make: Callable[[str, dict[str, Any]], Entry],
    problems: list[str],
) -> dict[str, Entry]:
    entries = {}
    for label, settings in given.items():
        try:
            if not re.fullmatch(NAME, label):
                raise InputError("a name may have only letters, digits, - and _")
            entries[label] = make(label, dict(settings or {}))
        except ValidationError as error:
            problems += [f"config: {section}.{label}: {line}" for line in describe(error, Entry)]
        except InputError as error:
            problems.append(f"config: {section}.{label}: {error}")
    return entries


def method_entries(config: Config, problems: list[str]) -> tuple[dict[str, Entry], dict[str, Entry]]:
    """The reconstructions and the denoisers."""
    given = {**_STANDARD, **config.reconstructions}
    for label, standard in _STANDARD.items():
        own = config.reconstructions.get(label) or {}
        same = str(own.get("method", standard["method"])).lower() == standard["method"]
        given[label] = (standard if same else {"psf_mm": standard["psf_mm"]}) | own
    reconstructions = _entries("reconstructions", given, _reconstruction, problems)
    denoisers = _entries("methods", config.methods, _denoiser, problems)
    for label, entry in denoisers.items():
        if label.lower() in map(str.lower, given):
            problems.append(f"config: methods.{label}: a reconstruction has this name too; rename one")
        for needed in make_method(Denoiser, entry.spec).reconstructions:
            if needed not in given:
                problems.append(
                    f"config: methods.{label}: there is no reconstruction '{needed}'; choose from {', '.join(given)}"
                )
    return reconstructions, denoisers
