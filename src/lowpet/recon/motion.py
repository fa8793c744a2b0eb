"""Seeing head movement in the listmode data.

Scatter makes the centre of mass move less than the head does. It also moves when the tracer does, and it does not
see a rotation about itself.
"""

from typing import Any

import numpy as np

from lowpet.runtime.warnings import warn

MOVED_MM = 2.0
_EVENTS_PER_POINT = 200_000  # net; the noise is then about 0.3 mm along each axis
_SHORTEST_S = 5


def centre_of_mass_trace(moments: np.ndarray, to_ras: np.ndarray) -> list[list[float]]:
    """Rows of start in s and R, A, S in mm, from `EventCounts.moments`, over intervals that hold enough counts."""
    trace, start_s, total = [], None, np.zeros(4)
    for second in np.flatnonzero(moments[:, 0, 0]):
        start_s = second if start_s is None else start_s
        total += moments[second, 0] - moments[second, 1]
        if total[0] >= _EVENTS_PER_POINT and second + 1 - start_s >= _SHORTEST_S:
            trace.append([float(start_s), *(to_ras @ np.roll(total, -1) / total[0])[:3].round(2).tolist()])
            start_s, total = None, np.zeros(4)
    return trace


def motion_facts(trace: list[list[float]], warns: bool) -> dict[str, Any]:
    """The trace, its largest shift from the usual position, and the flag; None with too few counts to tell."""
    centres_mm = np.array(trace).reshape(-1, 4)[:, 1:]
    if len(centres_mm) < 2:
        return {"CentreOfMass": trace, "CentreOfMassShift": None, "MotionFlagged": None}
    usual_mm = centres_mm[np.linalg.norm(centres_mm - np.median(centres_mm, axis=0), axis=1).argmin()]
    shift_mm = round(float(np.linalg.norm(centres_mm - usual_mm, axis=1).max()), 2)
    if warns and shift_mm > MOVED_MM:
        warn(f"the centre of mass moved by {shift_mm:.1f} mm; if the head moved, reconstruct frames and realign them")
    return {"CentreOfMass": trace, "CentreOfMassShift": shift_mm, "MotionFlagged": shift_mm > MOVED_MM}
