"""A study's settings. These models are the schema; workflow/schemas/config.schema.json is made from them."""

from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from lowpet.formats.heads import Anatomy
from lowpet.runtime.device import DeviceName
from lowpet.runtime.errors import describe
from lowpet.scanner.rings import MMR, MMR_VOXEL_MM
from lowpet.simulate import UptakePattern
from lowpet.study.quantities import Level

NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"  # of a subject or a method: safe in paths, commands and spreadsheets


def listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _levels(value: object) -> list[str]:
    return list(dict.fromkeys(str(Level.parse(item)) for item in listed(value)))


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


class Cylinder(Section):
    radius_mm: float = Field(MMR.radius_mm, ge=30, le=1000)
    """To where the lines of response end."""
    rings: int = Field(MMR.rings, ge=2, le=400)
    ring_pitch_mm: float = Field(MMR.ring_pitch_mm, ge=0.5, le=30)
    crystals: int = Field(MMR.crystals, ge=32, le=1200, multiple_of=2)
    """In one ring."""
    timing_ps: float | None = Field(None, ge=20, le=2000)
    """FWHM of the time of flight; none without."""


class Phantoms(Section):
    anatomy: Anatomy = "mni152"
    """Warps of one template, or a set of 20 heads of which 9 train, 1 validates and 10 test."""
    tracer: UptakePattern = "fdg"
    scanner: Cylinder | None = None
    """Simulate this, event by event, in place of the mMR's sinograms."""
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
    references: Annotated[list[Reference], BeforeValidator(listed), Field(min_length=1)] = ["truth"]
    """What the tables compare with."""
    varied: int = Field(18, ge=1, le=10_000)
    """Scans of each training head for methods that are `trained_at: varied`. A validation head gives up to 12."""
    noise_free_iterations: int | None = Field(None, ge=1, le=10_000)
    """Adds the level 'noise-free': 'plain' is the blurred truth, and 'psf' this many Richardson-Lucy steps from it."""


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
    trust_mu: bool = False
    """Use the mu-maps as they lie, even if they do not fit the counts."""
    calibration_factor: float = Field(1.0, gt=0)
    """A site's own factor, which multiplies the images."""
    register_mr: bool = True
    """Align each MR with its PET; if false it is placed by its affine."""
    realign_to: int | None = Field(None, ge=1)
    """Realign a scan's frames to this one, counted from 1, and sum them."""


class Config(Section):
    format: Literal[1] = 1
    title: str = "lowpet study"
    """Heads the report."""
    seed: int = 0
    """Every job's seed follows from this and the job's name."""
    device: DeviceName = "auto"
    results: str = Field("results", min_length=1)
    """The folder for everything that a run makes."""
    shared: str | None = Field(None, min_length=1)
    """A folder for subjects, counts and reconstructions, which several studies can use; by default 'results'."""
    heads: str | None = Field(None, min_length=1)
    """A folder that holds the files of phantoms.anatomy, or a mirror's address. By default they are downloaded."""
    images: Literal["all", "examples"] = "all"
    """'examples' saves denoised images and iterates of the first test phantom and scan only. All are scored."""
    robustness: bool = False
    """Also score each denoiser with a misleading, misplaced or missing MR."""
    scans: str | None = None
    """The table of measured scans; config/scans.tsv if that exists."""
    bids: str | None = None
    """Scans without an 'mr' find their T1 in this BIDS dataset. If the table lists none, its PET images are used."""
    derivative: bool | None = None
    """Also save the whole scans' images as a BIDS derivative; by default if 'bids' is set."""
    raw_bids: dict[str, Any] | None = None
    """Reconstructions are also saved as a raw PET-BIDS dataset, with these fields for what no header gives."""
    plugins: Annotated[list[str], BeforeValidator(listed)] = []
    """These Python files define methods of your own."""
    phantoms: Phantoms = Phantoms()
    measured: Measured = Measured()
    reconstructions: dict[str, dict[str, Any] | None] = {}
    """Settings by name. 'plain' and 'psf' always exist. 'keep' lists iterations to save."""
    methods: dict[str, dict[str, Any] | None] = {"gaussian": {}, "nlm": {}, "micronet": {}, "keepnet": {}}
    """Settings by name. 'method' is needed if the name is not the method's. 'model' is a file to use as it is."""
    defaults: dict[str, Any] = {}
    """Settings for every entry of 'methods' that takes them, such as 'steps'."""
    size: str | None = None
    """Which of 'sizes' to run."""
    sizes: dict[str, dict[str, Any] | None] = {}
    """By name: settings that replace the ones above."""

    @field_validator("methods", mode="before")
    @classmethod
    def _names_alone(cls, value: object) -> object:
        names = listed(value)
        return {name: {} for name in names} if value is not None and all(isinstance(n, str) for n in names) else value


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


def merged(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    nested = [key for key, value in overrides.items() if isinstance(value, dict) and isinstance(base.get(key), dict)]
    return base | overrides | {key: merged(base[key], overrides[key]) for key in nested}


def sized(values: dict[str, Any], typed: dict[str, Any], problems: list[str]) -> dict[str, Any]:
    """With the chosen size's settings in place. Those `typed` on the command line still come first."""
    values = merged(values, typed)
    sizes, size = values.get("sizes") or {}, values.get("size")
    if size is None or not isinstance(sizes, dict):
        return values
    for name, settings in sizes.items():
        if str(name).lower() == str(size).lower():
            return merged(merged(values, settings if isinstance(settings, dict) else {}), typed | {"size": str(name)})
    problems.append(f"config: size: found {size!r}, but 'sizes' lists {', '.join(map(str, sizes)) or 'none'}")
    return values
