"""What a physicist checks of each scan."""

from typing import Any

import numpy as np

from lowpet.evaluate import plots
from lowpet.evaluate.figures import outlines
from lowpet.image.image import Image
from lowpet.image.resample import resample_like
from lowpet.report import embed


def scan_summary(pet: Image, mr: Image | None, mu: Image | None) -> dict[str, Any]:
    """From a scan's plain image, and its MR and mu-map in the same world."""
    facts = pet.facts

    def number(key: str) -> float | None:
        return next(iter(np.ravel(facts.get(key, []))), None)

    prompts, delayeds = number("Prompts"), number("Delayeds")
    under = {name: resample_like(image, pet) for name, image in {"MR": mr, "mu-map": mu}.items() if image is not None}
    return {
        "prompts": prompts,
        "duration_s": number("FrameDuration"),
        "prompt_rate": number("PromptRate"),
        "randoms_percent": 100 * delayeds / prompts if prompts and delayeds is not None else number("RandomsFraction"),
        "scatter_percent": number("ScatterFraction"),
        "shift_mm": facts.get("CentreOfMassShift"),
        "moved": facts.get("MotionFlagged"),
        "units": facts.get("Units", ""),
        "uncorrected": facts.get("Uncorrected", []),
        "rates": embed.of_figure(plots.count_rates(facts["CountRates"])) if facts.get("CountRates") else None,
        "overlays": embed.of_figure(outlines(pet, under)) if under else None,
    }
