"""When slices were acquired, when the tracer was injected, and to what time the values are decay-corrected.

A moment is in seconds on the scanner's clock, from the calendar's first day. Only differences leave the package.
The rules follow Vácha et al., Comprehensive Manual for SUV Computation and Digital Reference Objects (2026).
"""

import math
import re
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from lowpet.formats.dicom.attributes import Attributes
from lowpet.runtime.warnings import warn

DAY_S = 86_400
_GE_CREATOR, _GE_SCAN_TIME = 0x00090010, 0x0009100D
_CLOCK_TOLERANCE_S = 2.0  # most times are given to the second
_SHORT_LIVED_S = DAY_S / 10  # a day's error is then a factor of a thousand, so the time of day settles the date
_IMPOSSIBLE_HALF_LIVES = 20


class Stamp(NamedTuple):
    """A date and a time of day, each of which may be absent."""

    day: int | None
    clock_s: float | None

    def moment(self, near_s: float) -> float | None:
        """Without a date, it is the day that brings it nearest to `near_s`."""
        return self.nearest(near_s) if self.day is None or self.clock_s is None else self.day * DAY_S + self.clock_s

    def nearest(self, near_s: float) -> float | None:
        """Whatever its date says."""
        return None if self.clock_s is None else near_s + math.remainder(self.clock_s - near_s, DAY_S)


def _day(text: str) -> int | None:
    try:
        return date.fromisoformat(re.sub(r"[.\-/]", "", text)).toordinal()
    except ValueError:
        return None


def _clock_s(text: str) -> float | None:
    if (found := re.fullmatch(r"([01]\d|2[0-3]):?([0-5]\d)?:?([0-6]\d(?:\.\d*)?)?", text)) is None:
        return None
    return float(np.dot([float(part or 0) for part in found.groups()], [3600, 60, 1]))


def _zone_s(text: str) -> int | None:
    found = re.fullmatch(r"([+-])(\d\d)(\d\d)", text)
    return int(f"{found[1]}1") * (3600 * int(found[2]) + 60 * int(found[3])) if found else None


def stamp(attributes: Attributes, both: str | int | None, day: str | None = None, clock: str | None = None) -> Stamp:
    """From an attribute with date and time, or from two with one each."""
    text = attributes.text(both) if both else ""
    local, zone_s = re.split(r"[+-]", text)[0], _zone_s(text[-5:])
    on, at_s = _day(local[:8]), _clock_s(local[8:])
    if at_s is not None and zone_s is not None:
        if (clock_zone_s := _zone_s(attributes.text("TimezoneOffsetFromUTC"))) is not None:
            at_s += clock_zone_s - zone_s
        elif clock and (local_s := _clock_s(attributes.text(clock))) is not None:  # that is on the scanner's clock
            at_s += math.remainder(local_s - at_s, DAY_S)
    if at_s is None and clock:
        at_s = _clock_s(attributes.text(clock))
    return Stamp(on or (_day(attributes.text(day)) if day else None), at_s)


def series_stamp(attributes: Attributes) -> Stamp:
    return stamp(attributes, None, "SeriesDate", "SeriesTime")


def _acquisition_stamp(part: Attributes) -> Stamp:
    if (own := stamp(part, "FrameAcquisitionDateTime")).clock_s is not None:
        return own
    return stamp(part, "AcquisitionDateTime", "AcquisitionDate", "AcquisitionTime")


def acquisition_starts(slices: Sequence[Attributes]) -> np.ndarray | None:
    """The moment at which each slice's acquisition began, if all say."""
    stamps, series = list(map(_acquisition_stamp, slices)), series_stamp(slices[0])
    if any(each.clock_s is None for each in stamps):
        return None
    near_s = (series.day or 0) * DAY_S + (series.clock_s or stamps[0].clock_s or 0.0)
    starts_s = np.array([each.moment(near_s) for each in stamps])
    if len({each.day for each in stamps}) == 1:  # some scanners keep the first date after midnight
        gaps_s = np.diff(ordered_s := np.sort(starts_s))
        if gaps_s.max(initial=0) > DAY_S / 2:
            starts_s[starts_s <= ordered_s[gaps_s.argmax()]] += DAY_S
    return starts_s


def duration_s(part: Attributes) -> float | None:
    duration_ms = part.positive("FrameAcquisitionDuration") or part.positive("ActualFrameDuration")
    return duration_ms and duration_ms / 1000


def mean_activity_time_s(length_s: float, half_life_s: float | None) -> float:
    """When in a frame the activity equals its mean: ln(λT / (1 - exp(-λT))) / λ."""
    if not half_life_s:
        return length_s / 2
    rate = math.log(2) / half_life_s
    return math.log(rate * length_s / -math.expm1(-rate * length_s)) / rate


def starts_after_reference(slices: Sequence[Attributes], half_life_s: float | None) -> np.ndarray | None:
    """Seconds from the series' reference time to each slice's start, by its Frame Reference Time.

    That marks the frame's mean activity, or for GE its start. It must be the start if it is too early for the other.
    """
    marks_ms, lengths_s = [part.number("FrameReferenceTime") for part in slices], list(map(duration_s, slices))
    if None in marks_ms or None in lengths_s:
        return None
    marks_s = np.array(marks_ms) / 1000
    inside_s = np.array([mean_activity_time_s(length_s, half_life_s) for length_s in lengths_s if length_s])
    return marks_s if (marks_s < inside_s / 2).any() else marks_s - inside_s


def decay_reference(slices: Sequence[Attributes], starts_s: np.ndarray, half_life_s: float | None) -> float:
    """The moment that a Decay Correction of START means.

    In order of trust: an attribute that states it; the series' time, unless processing has changed it; the time
    from which the Frame Reference Times count; the earliest acquisition.
    """
    first, earliest_s = slices[0], float(starts_s.min())
    if (stated_s := stamp(first, "DecayCorrectionDateTime").moment(earliest_s)) is not None:
        return stated_s
    # Anonymisers shift the public dates and miss this one, so only its time of day is taken.
    if first.made_by("GE", _GE_CREATOR) and (stated_s := stamp(first, _GE_SCAN_TIME).nearest(earliest_s)) is not None:
        return stated_s
    series_s = series_stamp(first).moment(earliest_s)
    if series_s is not None and not -_CLOCK_TOLERANCE_S <= earliest_s - series_s < DAY_S / 2:
        series_s = None
    if (offsets_s := starts_after_reference(slices, half_life_s)) is None:
        return earliest_s if series_s is None else series_s
    counted_s, lengths_s = starts_s - offsets_s, np.array(list(map(duration_s, slices)))
    reference_s = float(counted_s[starts_s.argmin()])
    doubt_s = lengths_s / 2 + _CLOCK_TOLERANCE_S  # vendors mark different points of a frame
    if (abs(counted_s - reference_s) > doubt_s).any() or not any(part.number("FrameReferenceTime") for part in slices):
        return earliest_s if series_s is None else series_s
    if series_s is None:
        return reference_s
    if (apart_s := abs(series_s - reference_s)) <= doubt_s.min():
        return series_s
    warn(
        f"the DICOM series' time and its Frame Reference Times put the decay correction {apart_s / 60:.3g} min apart; "
        "the latter are used, so compare the SUV with the scanner's"
    )
    return reference_s


def injection_moment(injection: Attributes, scan_s: float, half_life_s: float | None) -> float | None:
    """For a short-lived nuclide the time of day is enough, and it overrules a date that cannot be true.

    Consoles give the scan's date to an injection before midnight, and anonymisers shift one date and not another.
    """
    stated = stamp(injection, "RadiopharmaceuticalStartDateTime", clock="RadiopharmaceuticalStartTime")
    dated = stated.day is not None and scan_s > 2 * DAY_S
    moment_s = stated.moment(scan_s) if dated else None
    if half_life_s is None or half_life_s > _SHORT_LIVED_S:
        return moment_s
    if moment_s is not None and -_IMPOSSIBLE_HALF_LIVES * half_life_s < moment_s - scan_s < DAY_S / 2:
        return moment_s
    return stated.nearest(scan_s)
