"""From activity to counts: decay, branching and the scanner's calibration."""

import numpy as np

from lowpet.corrections.tracer import Tracer
from lowpet.runtime.errors import InputError
from lowpet.scanner.frame import Frame

_MOST_HALF_LIVES = 100
_CALIBRATION_LENGTH_MM = 2.05  # the path length to which the quantification factor refers


def decay_correction(tracer: Tracer, frame: Frame) -> float:
    """Activity at the scan's start over the mean activity in the frame; 1 if the half-life is unknown."""
    if tracer.half_life_s is None:
        return 1.0
    if frame.stop_ms / 1000 > _MOST_HALF_LIVES * tracer.half_life_s:
        raise InputError(
            f"nothing is left at {frame.stop_ms / 1000:g} s of a nuclide with a half-life of {tracer.half_life_s:g} s; "
            "check that in the header, or stop earlier"
        )
    rate = np.log(2) / tracer.half_life_s
    return float(np.exp(rate * frame.start_ms / 1000) * rate * frame.duration_s / -np.expm1(-rate * frame.duration_s))


def efficiency_scale(bq_s_per_count: float) -> float:
    """Trues for each positron in a mL and each mm of line, at an efficiency of 1. It is its own inverse."""
    return 1 / (_CALIBRATION_LENGTH_MM * bq_s_per_count)


def counts_per_activity(tracer: Tracer, frame: Frame, bq_s_per_count: float | None) -> float:
    """The trues in a bin of efficiency 1, without attenuation, for 1 mm of 1 Bq/mL at the scan's start."""
    exposure_s = frame.duration_s / decay_correction(tracer, frame)
    return exposure_s * (tracer.branching or 1.0) * efficiency_scale(bq_s_per_count or 1.0)


def best_efficiency_scale(face_mm2: float, radius_mm: float) -> float:
    """The `efficiency_scale` of two crystals that face each other across the ring and stop every photon."""
    return 1e-3 * face_mm2**2 / (8 * np.pi * radius_mm**2)
