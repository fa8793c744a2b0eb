"""The injection, and the rule that tells an impossible one."""

from dataclasses import dataclass, replace

from lowpet.corrections.nuclides import NUCLIDES
from lowpet.runtime.errors import InputError

_HALF_LIFE_TOLERANCE, _BRANCHING_TOLERANCE = 0.03, 0.04  # vendors' tables differ by less
_DOSE_BQ = 1e4, 2e10  # from a small source to a therapy with Y-90
_WEIGHT_KG = 0.005, 700.0
_MOST_BQ_PER_KG = 3e9  # a mouse can be given 2e9
_MOST_HALF_LIVES = 10  # from injection to scan; a thousandth is then left


@dataclass(frozen=True)
class Tracer:
    """What is known of the injection. No date is kept, since dates can identify a patient."""

    radionuclide: str | None = None
    half_life_s: float | None = None
    branching: float | None = None
    injected_bq: float | None = None
    injected_at_s: float | None = None  # relative to the scan's start, so usually negative
    weight_kg: float | None = None

    @property
    def dose_at_start_bq(self) -> float | None:
        """The dose, decayed to the scan's start."""
        if not (self.injected_bq and self.half_life_s) or self.injected_at_s is None:
            return None
        return float(self.injected_bq * 2 ** min(self.injected_at_s / self.half_life_s, 100))

    def completed(self) -> Tracer:
        """With the half-life and branching of the nuclide that it names. Those that it states must agree."""
        if (known := NUCLIDES.get(self.radionuclide or "")) is None:
            return self
        half_life_s, branching = self.half_life_s or known.half_life_s, self.branching or known.branching
        if (
            abs(half_life_s / known.half_life_s - 1) > _HALF_LIFE_TOLERANCE
            or abs(branching - known.branching) > _BRANCHING_TOLERANCE
        ):
            raise InputError(
                f"the nuclide is named {self.radionuclide}, which has a half-life of {known.half_life_s:g} s and a "
                f"branching factor of {known.branching:g}, but {half_life_s:g} s and {branching:g} are stated; "
                "say which nuclide it was, with --nuclide or the column 'nuclide'"
            )
        return replace(self, half_life_s=half_life_s, branching=branching)

    def check(self) -> None:
        """Refuse a dose, time, weight or nuclide that cannot be true, alone or beside the others."""
        half_life_s, dose_bq, weight_kg = self.completed().half_life_s, self.injected_bq, self.weight_kg
        if dose_bq is not None and not _DOSE_BQ[0] <= dose_bq <= _DOSE_BQ[1]:
            raise InputError(
                f"the dose is {dose_bq:g} Bq, which is {dose_bq / 1e6:g} MBq; a dose lies between "
                f"{_DOSE_BQ[0] / 1e6:g} and {_DOSE_BQ[1] / 1e6:g} MBq, so check its unit"
            )
        if weight_kg is not None and not _WEIGHT_KG[0] <= weight_kg <= _WEIGHT_KG[1]:
            raise InputError(
                f"the weight is {weight_kg:g} kg; a weight lies between {_WEIGHT_KG[0]:g} and {_WEIGHT_KG[1]:g} kg, "
                "so check its unit"
            )
        if dose_bq and weight_kg and dose_bq > _MOST_BQ_PER_KG * weight_kg:
            raise InputError(f"a dose of {dose_bq / 1e6:g} MBq is impossible for {weight_kg:g} kg; check both units")
        if half_life_s and self.injected_at_s and not abs(self.injected_at_s) <= _MOST_HALF_LIVES * half_life_s:
            raise InputError(
                f"the injection is {abs(self.injected_at_s) / 3600:.3g} h, or "
                f"{abs(self.injected_at_s) / half_life_s:.3g} half-lives, "
                f"{'before' if self.injected_at_s < 0 else 'after'} the scan's start; check its date and time"
            )
