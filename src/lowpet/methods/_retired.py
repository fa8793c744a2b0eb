"""Settings that configs and models of format 1 can hold, and that their methods no longer have."""

from typing import Any

_DIRECT = "deeppet", "dpir-net", "automap", "directpet", "ict-net"
_UNROLLED = "fbsem", "transem", "mapem-net", "bcd-net", "lpd"
_FROM_COUNTS = *_DIRECT, *_UNROLLED, "mapem-quadratic", "mapem-bowsher", "kem", "dip", "osem-2d"

# Each could have one value only.
_PINNED: dict[str, tuple[int, tuple[str, ...]]] = {
    "iterations": (1, ("fbp", "histo")),
    "psf_mm": (0, ("fbp", "histo", *_DIRECT)),
    "conserve_mm": (0, (*_DIRECT, *_UNROLLED)),
}


def without_retired(name: str, settings: dict[str, Any]) -> dict[str, Any]:
    """`input` named the image that gave a reconstruction the level of the uptake, which it now finds itself."""
    retired = {key for key, (only, names) in _PINNED.items() if name in names and settings.get(key) == only}
    retired |= {"input"} if name in _FROM_COUNTS else set()
    return {key: value for key, value in settings.items() if key not in retired}
