"""The shipped denoiser on scans unlike those that it learned from.

    denoiser.py FOLDER

Photons are tracked through two phantoms that share no code with lowpet's: a test head whose uptake and T1 follow other
rules, and the MNI152 template with its own T1. That takes ten minutes, and the scans are kept in FOLDER.
LOWPET_TEST_DATA must be set.
"""

import os
import shutil
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import timing  # noqa: F401  # it puts the tests' helpers on the path
from nilearn import datasets
from scipy import ndimage

from lowpet.acquisition.draw import Draw
from lowpet.api.scans import open_scan
from lowpet.evaluate.metrics import Scorer, region_masks
from lowpet.formats.images import read_image, write_image
from lowpet.image.gaussian import smooth
from lowpet.image.registration import register
from lowpet.image.resample import resample_like
from lowpet.methods._denoising import run_with_uncertainty
from lowpet.methods.keepnet import Keepnet
from lowpet.methods.reconstruction.em import Osem
from lowpet.runtime.device import CPU

from helpers import save  # isort: skip

DATA, FOLDER = Path(os.environ["LOWPET_TEST_DATA"]), Path(sys.argv[1]).resolve()
FOLDER.mkdir(parents=True, exist_ok=True)
shutil.copyfile(DATA.parent / "tools/photon_mc.py", FOLDER / "photon_mc.py")  # numba writes beside it
sys.path.append(str(FOLDER))
PROMPTS, PROMPTS_PER_BQ_S = 30.5e6, 0.067


def segmented_head():
    """Head 15: frontal uptake is high and one temporal lobe's low; the T1 has a fat shell and a steep bias."""
    labels = nib.as_closest_canonical(nib.load(DATA / "heads/training_seg_15.nii.gz")).get_fdata().round()
    kinds = [3, 42, 17, 53, 18, 54], [8, 47], [10, 49, 11, 50, 12, 51, 13, 52, 26, 58], [2, 41, 7, 46, 16, 28, 60]
    cortex, cerebellum, nuclei, white = tissues = [np.isin(labels, kind) for kind in kinds]
    bone, soft = np.isin(labels, [515, 516]), np.isin(labels, [507, 508, 509, 511])
    x, y, z = (np.indices(labels.shape, np.float32).T - np.argwhere(cortex).mean(axis=0)).T
    uptake = np.select(
        [cortex, cerebellum, nuclei, white, soft], [3.3 + y / 150, 2.6, 3.9, 1.15, 0.3], 0.08 * (labels > 0)
    )
    uptake *= 1 - 0.35 * cortex * np.exp(-((x - 52) ** 2 + y**2 / 3 + (z + 20) ** 2) / 700)
    fat = soft & (ndimage.distance_transform_cdt(labels > 0) < 6)
    t1 = np.select([*tissues, fat, soft, bone], [390, 420, 470, 610, 1100, 330, 90], 130.0 * (labels > 0))
    t1 = ndimage.gaussian_filter(t1, 0.8) * (1 + (x**2 + y**2) / 25_000 - z / 500)
    return uptake, t1, np.where(bone, 0.14, 0.096 * (labels > 0)), cortex | cerebellum | nuclei | white


def template_head():
    """The average of 152 real T1 images, with uptake from its tissue probabilities and a shell of scalp."""
    loaders = datasets.load_mni152_template, datasets.load_mni152_gm_template, datasets.load_mni152_wm_template
    t1, grey, white = (np.pad(load(resolution=1).get_fdata(), 12) for load in loaders)
    brain = grey + white > 0.5
    outside_mm = ndimage.distance_transform_edt(~ndimage.binary_fill_holes(ndimage.binary_closing(brain, iterations=5)))
    scalp, bone = (outside_mm > 8) & (outside_mm < 13), (outside_mm > 2) & (outside_mm <= 8)
    return 3.6 * grey + white + 0.4 * scalp, 600 * t1, np.where(bone, 0.14, 0.096 * (outside_mm < 13)), brain


def simulate(home, uptake, t1, mu, brain):
    """With eight hot and four cold lesions that the T1 does not show. The T1 is stored 4 mm and 2 degrees off."""
    import photon_mc

    rng, regions = np.random.default_rng(5), brain.astype(np.uint8)
    free, places = np.argwhere(ndimage.distance_transform_cdt(brain) > 4), np.indices(brain.shape, np.int16).T
    for diameter_mm, level in [
        *zip([6, 7, 8, 9, 11, 12, 14, 16], [8, 6, 7, 6, 7, 5.5, 8, 6], strict=True),
        *[(d, 0.3) for d in (9, 11, 14, 18)],
    ]:
        centre = free[rng.integers(len(free))]
        inside = (((places - centre) ** 2).sum(axis=-1) <= diameter_mm**2 / 4).T
        uptake[inside], regions[inside] = level, 2 if level > 1 else 3
        free = free[np.linalg.norm(free - centre, axis=1) > 28]
    affine, moved = np.eye(4), np.eye(4)
    affine[:3, 3] = (5, -8, 10) - np.argwhere(brain).mean(axis=0)
    moved[:2, :2], moved[:3, 3] = [[0.99939, -0.0349], [0.0349, 0.99939]], (2, -3, 2)
    home.mkdir()
    save(home / "t1.nii.gz", np.hypot(*(rng.normal(0, 22, t1.shape) + part for part in (t1, 0))), moved @ affine)
    save(home / "regions.nii.gz", regions, affine)
    images = [
        nib.load(save(home / f"{key}.nii.gz", data, affine)) for key, data in {"act": 5000 * uptake, "mu": mu}.items()
    ]
    photon_mc.simulate(*images, home, PROMPTS / (PROMPTS_PER_BQ_S * 5 * uptake.sum()))


def scores(home, counts):
    scan = open_scan(home / "scan.l.hdr", home / "norm.n.hdr", [home / "mu.nii.gz"])
    frame = scan.listmode.frame()
    pet = Osem().run(scan.acquire(frame, Draw(min(counts / scan.listmode.estimate_prompts(frame), 1), 1)), CPU)[0]
    write_image(pet, home / f"pet-{counts:.0f}.nii.gz")
    truth, labels, mr = (
        resample_like(read_image(home / "act.nii.gz"), pet),
        read_image(home / "regions.nii.gz"),
        read_image(home / "t1.nii.gz"),
    )
    regions = np.zeros(pet.shape, np.uint8)
    for label, mask in enumerate(region_masks(labels.data).values(), 1):
        regions[resample_like(labels.with_data(mask), pet).data > 0.5] = label
    scorer, model = Scorer(truth, regions), Keepnet().untrained()
    best = np.min([scorer([smooth(pet.data, mm, pet.voxel_mm)]).nrmse_percent for mm in np.arange(2, 11, 0.5)], axis=0)
    for name, guide in {"registered MR": mr.moved(register(mr, pet).moving_to_fixed), "no MR": None}.items():
        image, half_width = run_with_uncertainty([pet], guide, model, CPU, align=False)
        write_image(image, home / f"{name}-{counts:.0f}.nii.gz")
        rows, held = scorer([image.data]), np.abs(image.data - truth.data) <= half_width.data
        yield (
            {"scan": home.name, "M": pet.facts["Prompts"][0] / 1e6, "with": name, "gaussian": best.round(1)}
            | dict(zip(("brain", "hot", "cold"), rows.nrmse_percent / best, strict=True))
            | {"activity": rows.activity_percent[0] / 100, "ungrown": rows.recovery_percent[0] / 100}
            | {"large": rows.recovery_large_percent[1] / 100}
            | {"coverage": held[regions > 0].mean(), "in lesions": held[regions > 1].mean()}
            | {"fallback": image.facts["Denoising"]["fallback"][0]}
        )


HEADS = {"head-15": segmented_head, "template": template_head}


def scanned(name):
    if not (FOLDER / name / "truth.json").exists():
        shutil.rmtree(FOLDER / name, ignore_errors=True)
        simulate(FOLDER / name, *HEADS[name]())
    return FOLDER / name


if __name__ == "__main__":
    table = pd.DataFrame(row for name in HEADS for counts in (30e6, 3e6) for row in scores(scanned(name), counts))
    print("brain, hot and cold are the NRMSE over that of the best Gaussian for the region")
    print(table.round(3).to_string())
