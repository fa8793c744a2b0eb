"""From a scan to an image."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from lowpet.acquisition.data import Acquisition
from lowpet.api._arguments import chosen_device, chosen_model
from lowpet.corrections.suv import with_plausible_dose
from lowpet.formats.images import ImageLike, as_image
from lowpet.image.image import Image
from lowpet.methods._base import Model
from lowpet.methods._reconstruction import Reconstruction
from lowpet.methods.reconstruction.em import Osem
from lowpet.runtime.device import Device, DeviceName
from lowpet.runtime.errors import InputError
from lowpet.runtime.warnings import recording, with_warnings
from lowpet.scanner.frame import Frame, parse_frames
lazy from lowpet.image import registration
lazy from lowpet.image.placement import realignment
lazy from lowpet.recon.frames import check_frames, reconstruct_frames
lazy from lowpet.recon.measured import MeasuredScan

_FOR_REGISTRATION = Osem(iterations=2)


def reconstruct(
    scan: MeasuredScan | Acquisition,
    method: str | Reconstruction | None = None,
    *,
    model: str | Path | Model | None = None,
    mr: ImageLike | None = None,
    register: bool | None = None,
    frames: str | Sequence[tuple[float, float]] | None = None,
    realign_to: int | None = None,
    keep: Sequence[int] = (),
    wanted: np.ndarray | None = None,
    device: DeviceName | Device = "auto",
    **settings: Any,
) -> Image:
    """Reconstruct a scan from `open_scan`, or the counts that its `acquire` gives for a time window.

    `method` is a name that `lowpet methods` lists, and further keywords are its settings. `model` is a file from a
    study's models folder, which brings both. `mr` guides the methods that take one; it is placed by its affine, and
    aligned if it proves a few mm off. `register=True` aligns it from any start, and `False` never does.

    The result is 4D with `frames`, given in seconds as '6x10, 4x60' or as pairs of start and stop. `realign_to` moves
    every frame to where the head is in the frame of that number, counted from 1. It is also 4D with `keep`, and then
    holds the iterations of those numbers. With the mask `wanted`, a method may leave the other voxels unfinished.
    """
    if not isinstance(scan, Acquisition) and not isinstance(scan, MeasuredScan):  # the second is slow to import
        raise InputError(f"cannot reconstruct a {type(scan).__name__}; give what open_scan or its acquire returns")
    if frames is not None and (keep or isinstance(scan, Acquisition)):
        raise InputError("frames need the whole scan, and cannot be combined with --start, --stop or --keep")
    if realign_to is not None and frames is None:
        raise InputError("--realign-to needs --frames")
    if register and mr is None:
        raise InputError("--register needs --mr")
    ready = chosen_model(Reconstruction, method, model, settings)
    algorithm = cast(Reconstruction, ready.method)
    algorithm.check(ready, mr is not None, keep)
    if realign_to is not None and not algorithm.is_activity:
        raise InputError(f"--realign-to needs images of the activity, and {algorithm.name} gives none")
    guide, where, facts = None if mr is None else as_image(mr), chosen_device(device, algorithm), {}

    def run(data: Acquisition, movement: np.ndarray | None = None) -> Image:
        moved = guide if guide is None or movement is None else guide.moved(movement)
        final, kept = algorithm.run(data, where, keep, moved, ready, wanted)
        return kept or final

    def counts(frame: Frame | None = None) -> Acquisition:
        return scan if isinstance(scan, Acquisition) else scan.acquire(frame)

    with recording() as warnings:
        parts: list[Frame] = []
        if not isinstance(scan, Acquisition) and frames is not None:
            parts = [
                scan.listmode.frame(*each) for each in (parse_frames(frames) if isinstance(frames, str) else frames)
            ]
            check_frames(scan, parts, realign_to)
        aligns = guide is not None and register is not False
        data = counts(parts[realign_to - 1] if realign_to else None) if aligns or not parts else None
        if aligns:
            assert guide is not None and data is not None
            plain = _FOR_REGISTRATION.run(data, where)[0]
            transform = registration.register(guide, plain).moving_to_fixed if register else realignment(guide, plain)
            if transform is not None:
                guide, facts = guide.moved(transform), {"MovingToFixedRAS": transform.tolist()}
        if not isinstance(scan, Acquisition) and parts:
            data = None  # frees its sinogram
            image = reconstruct_frames(scan, parts, run, realign_to)
        else:
            image = run(cast(Acquisition, data))
    return with_plausible_dose(image.with_facts(**with_warnings(image.facts | facts, warnings)))
