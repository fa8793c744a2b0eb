"""What a method does when the MR misleads it or is missing, and whether its interval holds the truth."""

import numpy as np
import pandas as pd

from lowpet.evaluate.metrics import Scorer, region_masks
from lowpet.evaluate.realisation import Realisation
from lowpet.image.image import Image
from lowpet.image.masks import grow
from lowpet.image.regions import Region
from lowpet.simulate.lesions import Lesion, deep_voxels
from lowpet.simulate.phantom import textured

SHIFT_MM = 3.0
_LESIONS, _DIAMETER_MM, _CONTRASTS = 8, (8.0, 15.0), (0.5, 1.6)


def with_false_lesions(mr: Image, regions: np.ndarray, rng: np.random.Generator) -> tuple[Image, list[Lesion]]:
    """Dark and bright spheres in healthy brain, at 0.5 and 1.6 times its median, with a phantom T1's texture."""
    healthy = (regions == Region.BRAIN) & ~grow(regions > Region.BRAIN, 5)
    data, free = mr.data.copy(), deep_voxels(healthy, mr.voxel_mm)
    lesions: list[Lesion] = []
    while len(free) and len(lesions) < _LESIONS:
        centre = free[rng.integers(len(free))]
        lesions.append(lesion := Lesion.around(mr, centre, rng.uniform(*_DIAMETER_MM) / 2, 1.0))
        value = np.full(lesion.inside.shape, _CONTRASTS[len(lesions) % 2] * np.median(mr.data[healthy]))
        lesion.paint(data, textured(value, 1.0, rng))
        free = free[np.linalg.norm((free - centre) * mr.voxel_mm, axis=1) > 2 * _DIAMETER_MM[1]]
    return mr.with_data(data), lesions


def robustness_rows(
    scan: Realisation, mr: Image | None, reference: Image, regions: np.ndarray, seed: int
) -> pd.DataFrame:
    """The usual scores of one realisation under each `condition`. All images are on one grid.

    `mr_lesion_percent` is the mean change in uptake inside lesions that are painted into the MR alone, up or down,
    over the reference's uptake there. `coverage_percent` is the share of voxels whose interval holds the reference.
    """
    scorer, rng = Scorer(reference, regions), np.random.default_rng(seed)

    def scored(guide: Image | None) -> tuple[np.ndarray, pd.DataFrame]:
        if not getattr(scan.model.method, "has_uncertainty", False):
            image = scan.result(guide, scorer.wanted).data
            return image, scorer([image]).assign(coverage_percent=np.nan)
        image, half_width = (volume.data for volume in scan.with_uncertainty(guide))
        held = np.abs(image - reference.data) <= half_width
        coverage = [100 * held[mask].mean() for mask in region_masks(regions).values()]
        return image, scorer([image]).assign(coverage_percent=coverage)

    usual, rows = scored(mr)
    tables, change = {"as given": rows}, 0.0
    if mr is not None:
        direction, shift = rng.normal(size=3), np.eye(4)
        shift[:3, 3] = SHIFT_MM * direction / np.linalg.norm(direction)
        painted, lesions = with_false_lesions(mr, regions, rng)
        difference = scan.result(painted, scorer.wanted).data - usual
        change = float(
            np.mean(
                [
                    abs(difference[each.box][each.inside].sum() / reference.data[each.box][each.inside].sum())
                    for each in lesions
                ]
                or np.nan
            )
        )
        tables[f"MR {SHIFT_MM:g} mm off"] = scored(mr.moved(shift))[1]
        if scan.model.method.mr == "either":
            tables["no MR"] = scored(None)[1]
    rows["mr_lesion_percent"] = np.where(rows.region == "brain", 100 * change, np.nan)
    table = pd.concat(tables, names=["condition"]).reset_index("condition")
    return table.drop(columns=["realisations", "bias_percent", "std_percent", "consistency_percent"])
