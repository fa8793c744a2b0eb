"""The injection."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tracer:
    """What is known of the injection. No date is kept, since dates can identify a patient."""

    radionuclide: str | None = None
    half_life_s: float | None = None
    branching: float | None = None
    injected_bq: float | None = None
    injected_at_s: float | None = None  # relative to the scan's start, so usually negative
    weight_kg: float | None = None
