"""Quantification and registration, on scans made by tracking photons.

    photon_scans.py FOLDER

The scans take half an hour to simulate and are kept in FOLDER. LOWPET_TEST_DATA must be set.
"""

import json
import os
import shutil
import sys
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import timing  # noqa: F401  # it puts the tests' helpers on the path
from peers import mattes
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lowpet.acquisition.draw import Draw
from lowpet.api.scans import open_scan
from lowpet.formats.images import read_image
from lowpet.image.gaussian import blur
from lowpet.image.masks import grow
from lowpet.image.registration import register
from lowpet.image.resample import resample_like
from lowpet.methods.reconstruction.em import Osem
from lowpet.runtime.device import CPU

from helpers import centred_grid, save, world  # isort: skip

DATA, FOLDER = Path(os.environ["LOWPET_TEST_DATA"]), Path(sys.argv[1])
FOLDER.mkdir(parents=True, exist_ok=True)
shutil.copyfile(DATA.parent / "tools/photon_mc.py", FOLDER / "photon_mc.py")  # numba writes beside it
sys.path.append(str(FOLDER))
BQ_PER_ML = 5000.0

# Diameter, centre, length, the 5 cm cold rod's offset, seconds and seed.
CYLINDERS = {
    "c20": (200, (30, -20), 200, None, 20, 0),
    "c30": (300, (-20, 25), 200, None, 15, 0),
    "c20rod": (200, (30, -20), 200, 40, 20, 2),
    "c30long": (300, (-20, 25), 330, 60, 12, 3),
}
GREY = [3, 42, 8, 47, 10, 49, 11, 50, 12, 51, 13, 52, 17, 53, 18, 54, 26, 58]
WHITE = [2, 41, 7, 46, 16, 28, 60, 25, 57, 85, 530, 512]


def simulate(name, images, affine, duration_s, seed=0):
    import photon_mc

    (FOLDER / name).mkdir(parents=True, exist_ok=True)
    saved = {key: nib.load(save(FOLDER / name / f"{key}.nii.gz", image, affine)) for key, image in images.items()}
    photon_mc.simulate(saved["act"], saved["mu"], FOLDER / name, duration_s, seed=seed)


def distances(name, x, y):
    _, centre, _, rod, *_ = CYLINDERS[name]
    return np.hypot(x - centre[0], y - centre[1]), np.hypot(x - centre[0] - (rod or 1e4), y - centre[1])


def make_cylinder(name):
    diameter, _, length, _, duration_s, seed = CYLINDERS[name]
    affine, (x, y, z) = centred_grid((200, 200, 170), 2.0)
    radius, to_rod = distances(name, x, y)
    water = (radius < diameter / 2) & (abs(z) < length / 2)
    simulate(name, {"act": BQ_PER_ML * water * (to_rod >= 25), "mu": 0.096 * water}, affine, duration_s, seed)


def make_head(name, number):
    """A SynthSeg head, with a T1 that has Rician noise and a bias field."""
    labels = nib.as_closest_canonical(nib.load(DATA / f"heads/training_seg_{number}.nii.gz")).get_fdata().round()
    grey, white, bone, skin = (np.isin(labels, kind) for kind in (GREY, WHITE, [515, 516], [507, 509, 511]))
    affine, rng = np.eye(4), np.random.default_rng(0)
    affine[:3, 3] = (6, -12, 15) - np.argwhere(grey).mean(axis=0)
    t1 = ndimage.gaussian_filter(np.select([grey, white, bone, skin, labels > 0], [106, 154, 30, 120, 40.0]), 0.6)
    t1 *= np.exp(ndimage.zoom(rng.normal(0, 0.12, (4, 4, 4)), 64, order=2))
    images = {
        "act": BQ_PER_ML * (4 * grey + white + skin / 2),
        "mu": np.where(bone, 0.13, 0.0975 * (labels > 0)),
        "t1": np.hypot(t1 + rng.normal(0, 6, t1.shape), rng.normal(0, 6, t1.shape)),
        "brain": grey | white,
    }
    simulate(name, images, affine, 36)


def reconstruct(name, fraction=1.0, stop_s=None, voxel_mm=2.08626, iterations=3):
    home = FOLDER / name
    scan = open_scan(home / "scan.l.hdr", home / "norm.n.hdr", [home / "mu.nii.gz"], voxel_mm=voxel_mm)
    return Osem(iterations=iterations).run(scan.acquire(scan.listmode.frame(None, stop_s), Draw(fraction, 1)), CPU)[0]


def quantify(name, **options):
    image, truth = reconstruct(name, **options), json.loads((FOLDER / name / "truth.json").read_text())
    line = (
        f"{name} {options}: {image.facts['Prompts'][0] / 1e6:.2f} M; scatter {image.facts['ScatterFraction'][0]:.1f} %"
    )
    line += f" (true {100 * truth['scatter'] / (truth['scatter'] + truth['trues']):.1f})"
    if name in CYLINDERS:
        (x, y, z), edge = world(image.shape, image.affine), CYLINDERS[name][0] / 2
        radius, to_rod = distances(name, x, y)
        masks = radius < edge - 15, radius < edge / 3, (radius > edge - 35) & (radius < edge - 15)
        whole, centre, rim = (image.data[mask & (abs(z) < 80) & (to_rod > 35)].mean() for mask in masks)
        line += f"; mean {whole / BQ_PER_ML:.3f}, centre/edge {centre / rim:.3f}"
        if (rod := (to_rod < 15) & (abs(z) < 80)).any():
            line += f", rod {image.data[rod].mean() / BQ_PER_ML:.3f}"
    else:
        activity, brain = (
            resample_like(read_image(FOLDER / name / f"{key}.nii.gz"), image).data for key in ("act", "brain")
        )
        mask = grow(brain > 0.5, 2)
        line += f"; brain {image.data[mask].sum() / blur(activity, 4.5, image.voxel_mm)[mask].sum():.3f}"
    print(line, flush=True)


def registration(name, counts):
    """From five starts, each 30 mm and 15 degrees away."""
    prompts = json.loads((FOLDER / name / "truth.json").read_text())["prompts"]
    pet, mr = reconstruct(name, counts / prompts, iterations=7), read_image(FOLDER / name / "t1.nii.gz")
    brain = mr.world_mm(np.argwhere(read_image(FOLDER / name / "brain.nii.gz").data)[::500])
    for label, align in {"lowpet": lambda *pair: register(*pair).moving_to_fixed, "SimpleITK": mattes}.items():
        rng, errors, times = np.random.default_rng(0), [], []
        for _ in range(5):
            start, (axis, way) = np.eye(4), Rotation.random(2, rng).apply([1, 0, 0])
            start[:3, :3], start[:3, 3] = Rotation.from_rotvec(15 * axis, degrees=True).as_matrix(), 30 * way
            began = time.perf_counter()
            left = align(mr.moved(start), pet) @ start - np.eye(4)
            times.append(time.perf_counter() - began)
            errors.append(np.linalg.norm(brain @ left[:3, :3].T + left[:3, 3], axis=1).mean())
        print(
            f"{name}, {counts / 1e6:g} M, {label}: {min(errors):.2f}-{max(errors):.2f} mm in {np.median(times):.2f} s",
            flush=True,
        )


for each in [*CYLINDERS, "head", "head12"]:
    if not (FOLDER / each / "truth.json").exists():
        make_cylinder(each) if each in CYLINDERS else make_head(each, each[4:] or "02")
for each in [*CYLINDERS, "head", "head12"]:
    quantify(each)
quantify("c30long", iterations=7)
for each in ("c20", "c30", "head12"):
    for settings in ({"voxel_mm": 4.17}, {"stop_s": 5}, {"fraction": 0.1}, {"fraction": 0.01}):
        quantify(each, **settings)
for level in (30e6, 3e6):
    registration("head12", level)
