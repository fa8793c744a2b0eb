"""Registration of a head T1 to a whole-body PET: python benchmarks/whole_body_registration.py HEADS_FOLDER [HEAD...]

Each SynthSeg head sits on a body of ellipsoids. The T1 starts up to 1 m and 20 degrees about each axis from its place.
Prints the mean error in the brain, and whether the same body without its head is refused.
"""

import sys
import time
from pathlib import Path

import numpy as np
from scipy.spatial.transform import RigidTransform, Rotation

from lowpet import Image, InputError
from lowpet.formats.heads import head_file, read_head
from lowpet.image.gaussian import blur
from lowpet.image.registration import register
from lowpet.image.resample import resample_like, rescale
from lowpet.simulate.anatomy import BRAIN_TISSUES, Tissue, synthseg_tissues
from lowpet.simulate.phantom import tissue_table

# Each has a centre and radii in mm, and an uptake relative to white matter's with FDG.
ORGANS = [
    ((0, -15, -170), (52, 52, 85), 0.5),
    ((0, -15, -520), (180, 110, 330), 0.5),
    ((-215, -15, -480), (40, 40, 270), 0.5),
    ((215, -15, -480), (40, 40, 270), 0.5),
    ((-30, 10, -350), (45, 45, 45), 4),
    ((60, -15, -480), (75, 85, 65), 2),
    ((0, 20, -740), (35, 35, 35), 100),
]
# The tracer, the brain's uptake as a share of the usual, and the counts in a 4 mm voxel of white matter.
SCANS = {
    "FDG": ("fdg", 1, 10),
    "FDG, noisy": ("fdg", 1, 1),
    "amyloid": ("amyloid", 1, 10),
    "cold brain": ("fdg", 0.02, 10),
}


def whole_body(tissues: Image, uptake: np.ndarray, counts: float, rng: np.random.Generator) -> Image:
    blank = Image(
        np.zeros((140, 80, 260)), np.array([[4.0, 0, 0, -280], [0, 4, 0, -160], [0, 0, 4, -880], [0, 0, 0, 1]])
    )
    places_mm = np.ix_(*(blank.affine[axis, 3] + 4.0 * np.arange(size) for axis, size in enumerate(blank.shape)))
    body = np.zeros(blank.shape, np.float32)
    for centre_mm, radii_mm, value in ORGANS:
        body[sum(((x - c) / r) ** 2 for x, c, r in zip(places_mm, centre_mm, radii_mm, strict=True)) < 1] = value
    head, inside = (
        resample_like(tissues.with_data(each), blank).data for each in (uptake[tissues.data], tissues.data > 0)
    )
    return blank.with_data(
        rng.poisson(counts * blur(head + body * (1 - inside), 6.0, 4.0).clip(min=0)).astype(np.float32)
    )


def attempt(t1: Image, pet: Image, brain_mm: np.ndarray, rng: np.random.Generator) -> str:
    turn = Rotation.from_rotvec(rng.uniform(-20, 20, 3), degrees=True)
    start, began = RigidTransform.from_components(rng.uniform(-1000, 1000, 3), turn), time.process_time()
    try:
        left = RigidTransform.from_matrix(register(t1.moved(start.as_matrix()), pet).moving_to_fixed) * start
    except InputError:
        return "refused"
    return (
        f"{np.linalg.norm(left.apply(brain_mm) - brain_mm, axis=1).mean():.2f} mm, {time.process_time() - began:.1f} s"
    )


def main(folder: str, numbers: list[int]) -> None:
    print("| Head |", " | ".join(SCANS), "| No head |\n" + "|---" * (len(SCANS) + 2) + "|")
    for number in numbers:
        rng = np.random.default_rng(number)
        tissues = synthseg_tissues(read_head("synthseg", number, Path(head_file("synthseg", number, folder))))
        brain_mm = tissues.world_mm(np.argwhere(np.isin(tissues.data, BRAIN_TISSUES))[::1000])
        t1 = rescale(tissues.with_data(tissue_table("fdg")[:, 1][tissues.data]), 1.5)
        shading = 1 + 0.2 * np.linspace(-1, 1, t1.shape[0])[:, None, None]
        t1, cells = t1.with_data(np.abs(t1.data * shading + rng.normal(0, 6, t1.shape))), []
        for tracer, share, counts in SCANS.values():
            uptake = tissue_table(tracer)[:, 0] * np.where(np.isin(list(Tissue), BRAIN_TISSUES), share, 1).astype("f4")
            cells.append(attempt(t1, pet := whole_body(tissues, uptake, counts, rng), brain_mm, rng))
        cells.append(attempt(t1, pet.with_data(pet.data[..., :180]), brain_mm, rng))
        print(f"| {number} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], [int(each) for each in sys.argv[2:]] or list(range(11, 21)))
