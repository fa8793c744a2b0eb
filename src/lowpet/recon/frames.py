"""A scan as a series of frames, realigned if the head moved."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lowpet.acquisition.data import Acquisition
from lowpet.image.image import MOST_VOXELS, Image
from lowpet.image.registration import register
from lowpet.image.resample import resample_like
from lowpet.recon.em import last, osem
from lowpet.recon.measured import MeasuredScan
from lowpet.recon.motion import motion_facts
from lowpet.runtime.errors import InputError, about
from lowpet.runtime.progress import progress
from lowpet.runtime.tensors import as_tensor
from lowpet.runtime.warnings import recording
from lowpet.scanner.frame import Frame

# Sidecar keys that hold a list with an entry for each frame.
PER_FRAME = (
    "CentreOfMass",
    "CountExcess",
    "CountRates",
    "DeadTimeCorrectionFactor",
    "DecayCorrectionFactor",
    "Delayeds",
    "FrameDuration",
    "FrameTimesStart",
    "FrameToReferenceRAS",
    "MuMapToScanRAS",
    "PromptRate",
    "Prompts",
    "RandomRate",
    "ReconChosen",
    "ScatterFraction",
    "ScatterTailScale",
    "SubsetsUsed",
)


class _Follower:
    """Registers each frame to the first that it is shown.

    It uses images without attenuation correction: a mu-map that stays put would draw every frame towards itself.
    """

    def __init__(self) -> None:
        self._reference: Image | None = None
        self.to_reference = np.eye(4)

    def __call__(self, acquisition: Acquisition) -> np.ndarray:
        image = acquisition.geometry.to_image(
            last(osem(acquisition.model(), as_tensor(acquisition.counts), 2, 14)).numpy()
        )
        if self._reference is None:
            self._reference = image
        else:
            self.to_reference = register(image, self._reference, moving_is_pet=True).moving_to_fixed
        return np.linalg.inv(self.to_reference)


def check_frames(scan: MeasuredScan, frames: Sequence[Frame], realign_to: int | None) -> None:
    if not frames:
        raise InputError("the list of frames is empty; give at least one")
    if realign_to is not None and not 1 <= realign_to <= len(frames):
        raise InputError(f"cannot realign to frame {realign_to}; there are frames 1 to {len(frames)}")
    if len(frames) > (most := MOST_VOXELS // int(np.prod(scan.geometry.grid.shape))):
        raise InputError(f"{len(frames)} frames are too many for this grid; ask for up to {most}, or for larger voxels")


def reconstruct_frames(
    scan: MeasuredScan,
    frames: Sequence[Frame],
    reconstruct: Callable[[Acquisition, np.ndarray | None], Image],
    realign_to: int | None = None,
) -> Image:
    """A 4D image, from one pass over the frames' events.

    With `realign_to`, a frame's number from 1, every frame is reconstructed with the mu-map moved to match it, and
    then moved to where the head is in that frame. That must be where the mu-map has it. `reconstruct` is then given
    the head's movement from there too, for its guide image.
    """
    follower = None if realign_to is None else _Follower()
    data, facts = None, {}
    for index in progress(sorted(range(len(frames)), key=lambda index: index + 1 != realign_to), "frames"):
        with about(f"frame {index + 1}"), recording(f"frame {index + 1}"):
            counts = scan.acquire(frames[index], follow=follower)
            image = reconstruct(counts, None if follower is None else np.linalg.inv(follower.to_reference))
            del counts  # before the next frame's are read
        if follower is not None:
            image = resample_like(image.moved(follower.to_reference), image)
            image = image.with_facts(FrameToReferenceRAS=[follower.to_reference.tolist()])
        data = np.empty((*image.shape, len(frames)), np.float32, "F") if data is None else data
        data[..., index], facts[index] = image.data, image.facts
    assert data is not None
    joined = _joined([facts[index] for index in sorted(facts)])
    return Image(data, image.affine, joined | motion_facts(joined["CentreOfMass"], warns=follower is None))


def _joined(facts: list[dict[str, Any]]) -> dict[str, Any]:
    lists = {key: [item for frame in facts for item in frame[key]] for key in PER_FRAME if key in facts[0]}
    for key in ("Uncorrected", "Warnings"):
        lists[key] = list(dict.fromkeys(text for frame in facts for text in frame[key]))
    values = zip(*(frame["ReconMethodParameterValues"] for frame in facts), strict=True)
    lists["ReconMethodParameterValues"] = [each[0] if each.count(each[0]) == len(each) else None for each in values]
    return facts[0] | lists | {"ComputeSeconds": round(sum(frame["ComputeSeconds"] for frame in facts), 2)}


def sum_frames(series: Image) -> Image:
    """The frames as one image in the same units: their mean, weighted by the decays that each had to count."""
    facts = series.facts
    durations_s = np.array(facts["FrameDuration"])
    weights = durations_s / facts["DecayCorrectionFactor"]
    whole = {
        "FrameTimesStart": [min(facts["FrameTimesStart"])],
        "FrameDuration": [float(durations_s.sum())],
        "DecayCorrectionFactor": [float(durations_s.sum() / weights.sum())],
        "Prompts": [sum(facts["Prompts"])],
        "Delayeds": [sum(facts["Delayeds"])],
        "SummedFrames": {key: facts[key] for key in PER_FRAME if key in facts},
    }
    kept = {key: value for key, value in facts.items() if key not in PER_FRAME}
    return Image(series.data @ (weights / weights.sum()).astype(np.float32), series.affine, kept | whole)
