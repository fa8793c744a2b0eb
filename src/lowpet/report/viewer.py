"""The methods side by side, slice by slice."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from lowpet.evaluate import plots
from lowpet.evaluate.figures import Cuts
from lowpet.image.image import Image
from lowpet.report import embed

_MOST_SLICES, _MOST_PIXELS = 32, 16_383  # the second is WebP's limit on a side
_ERROR_SHARE = 0.4  # of the images' scale


def view(
    methods: Iterable[tuple[str, list[Image]]],
    first: Image,
    reference: bool,
    mr: Image | None,
    regions: np.ndarray | None,
) -> dict[str, Any]:
    """`methods` have their realisations. `first` sets the colour scale and the crop; it may be the `reference`."""
    cuts = Cuts.smoothed(first, regions)
    top, (across, along, up), through = 2 * cuts.top, cuts.box, cuts.through
    slices = np.arange(first.shape[2])[up]
    step = -(-len(slices) // min(_MOST_SLICES, _MOST_PIXELS // first.shape[1] - 1))
    slices = slices[(slices - through[2]) % step == 0]
    scales = {
        "image": (0, top),
        "error": (-_ERROR_SHARE * top, _ERROR_SHARE * top),
        "bias": (-_ERROR_SHARE * top, _ERROR_SHARE * top),
        "deviation": (0, _ERROR_SHARE * top),
    }

    def shown(data: np.ndarray) -> np.ndarray:
        return data[across, along][..., slices]

    truth, panels, lines = shown(first.data), [], {}
    if mr is not None:
        panels.append(
            {"name": "MR", "grey": embed.of_slices(shown(mr.data), 0, float(np.quantile(mr.data, 0.999)) or 1)}
        )
    if reference:
        panels.append({"name": "reference", "image": embed.of_slices(truth, 0, top)})
    for name, images in methods:
        stack = np.stack([shown(image.data) for image in images])
        kinds = {"image": stack[0]} | ({"error": stack[0] - truth} if reference else {})
        if reference and len(stack) > 1:
            kinds |= {"bias": stack.mean(axis=0) - truth, "deviation": stack.std(axis=0, ddof=1)}
        panels.append({"name": name} | {kind: embed.of_slices(data, *scales[kind]) for kind, data in kinds.items()})
        lines[name] = images[0].data[across, *through[1:]].copy()
    units = str(first.facts.get("Units", ""))
    profile = plots.profiles(lines, first.data[across, *through[1:]] if reference else None, first.voxel_mm[0], units)
    return {
        "panels": panels,
        "scales": {kind: scale for kind, scale in scales.items() if kind in panels[-1]},
        "units": units,
        "size": truth.shape[:2],
        "heights_mm": [round(float(first.world_mm(np.array([*through[:2], z]))[2]), 1) for z in slices],
        "start": int(np.abs(slices - through[2]).argmin()),
        "profile": embed.of_figure(profile),
    }
