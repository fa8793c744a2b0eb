"""A scan's injection: what its file states, what the user corrects, and whether the counts allow it."""

from dataclasses import replace

from lowpet.acquisition.listmode import Listmode
from lowpet.corrections.nuclides import NUCLIDES, parse_nuclide
from lowpet.corrections.tracer import Tracer
from lowpet.runtime.errors import InputError
from lowpet.runtime.warnings import warn
from lowpet.scanner.frame import Frame

_CLOCKS_DIFFER_S = 300  # the hot lab's and the scanner's, at most
_HOW = "--dose-mbq, --injected-s and --weight-kg, or the columns of those names, replace the file's values"


def _check_start(listmode: Listmode, injected_at_s: float) -> None:
    """Before an injection there is little to count."""
    first_ms, end_ms = listmode.span_ms
    if (before_ms := min(round(1000 * (injected_at_s - _CLOCKS_DIFFER_S)), end_ms)) <= first_ms:
        return
    before, whole = Frame(first_ms, before_ms), Frame(first_ms, end_ms)
    rates = [listmode.estimate_prompts(frame) / frame.duration_s for frame in (before, whole)]
    if rates[0] > 0.5 * rates[1]:
        raise InputError(
            f"the injection is {injected_at_s:g} s after the scan's start, but the activity is there from the start; "
            "the time of an earlier injection is negative"
        )


def injection(
    listmode: Listmode,
    nuclide: str | None = None,
    dose_mbq: float | None = None,
    injected_s: float | None = None,
    weight_kg: float | None = None,
) -> Tracer:
    """The file's injection, with the given values in place of its own.

    An impossible one is refused if any dose, time or weight was given. Otherwise these are dropped, so that there is
    no SUV: an image in Bq/mL does not depend on them.
    """
    tracer = listmode.tracer
    if nuclide:
        known = NUCLIDES[name := parse_nuclide(nuclide)]
        tracer = replace(tracer, radionuclide=name, half_life_s=known.half_life_s, branching=known.branching)
    typed = {"injected_bq": dose_mbq and 1e6 * dose_mbq, "injected_at_s": injected_s, "weight_kg": weight_kg}
    given = {key: value for key, value in typed.items() if value is not None}
    tracer = replace(tracer.completed(), **given)  # type: ignore[arg-type]
    try:
        tracer.check()
        _check_start(listmode, tracer.injected_at_s or 0.0)
    except InputError as error:
        if given:
            raise InputError(f"{error}. {_HOW}") from None
        warn(f"there is no SUV, since {error}. {_HOW}")
        return replace(tracer, injected_bq=None, injected_at_s=None)
    return tracer
