"""The default reconstruction beside OSEM, at low counts and at the ends of the bed.

    low_counts.py FOLDER [cylinder] [abdomen] [events] [head] [sources]

All five parts run by default, in about 20 CPU-minutes. The photon simulator's scans are kept in FOLDER.
LOWPET_TEST_DATA must be set.
"""

import os
import shutil
import sys
import time
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import timing  # noqa: F401  # it puts the tests' helpers on the path
from scipy import ndimage

from lowpet import MMR, Grid, denoise
from lowpet.acquisition.cylinder import Cylinder
from lowpet.acquisition.draw import Draw
from lowpet.api.scans import open_scan
from lowpet.corrections.norm import Norm
from lowpet.evaluate.metrics import Scorer
from lowpet.formats.images import read_image
from lowpet.image.gaussian import blur
from lowpet.image.resample import resample_like
from lowpet.methods.keepnet import Keepnet
from lowpet.methods.reconstruction.aml import Aml
from lowpet.methods.reconstruction.em import Osem
from lowpet.runtime.device import CPU
from lowpet.scanner.geometry import Geometry
from lowpet.scanner.orientation import scanner_to_ras
from lowpet.scanner.rings import MMR_VOXEL_MM, plain_cylinder
from lowpet.simulate import BLUR_MM
from lowpet.simulate.anatomy import warped_mni152
from lowpet.simulate.events import EventSimulator
from lowpet.simulate.phantom import make_phantom
from lowpet.simulate.poisson import expected_scan, realisation

from helpers import centred_grid, save, world  # isort: skip

DATA, FOLDER = Path(os.environ["LOWPET_TEST_DATA"]), Path(sys.argv[1])
FOLDER.mkdir(parents=True, exist_ok=True)
shutil.copyfile(DATA.parent / "tools/photon_mc.py", FOLDER / "photon_mc.py")  # numba writes beside it
sys.path.append(str(FOLDER))
BQ_PER_ML, METHODS = 5000.0, (Osem(), Aml())


def show(rows, *keys):
    """Means over the realisations, and their standard errors."""
    print(pd.DataFrame(rows).groupby(list(keys)).agg(["mean", "sem"]).round(3).to_string(), flush=True)


def timed(method, acquisition):
    began = time.process_time()
    image = method.run(acquisition, CPU)[0]
    return image, {"method": method.name, "cpu_s": time.process_time() - began}


def photon_scan(name, activity, mu, affine, duration_s):
    import photon_mc

    home = FOLDER / name
    if not (home / "truth.json").exists():
        home.mkdir(exist_ok=True)
        images = (nib.load(save(home / f"{key}.nii.gz", data, affine)) for key, data in [("act", activity), ("mu", mu)])
        photon_mc.simulate(*images, home, duration_s, seed=3)
    return open_scan(home / "scan.l.hdr", home / "norm.n.hdr", [home / "mu.nii.gz"])


def blank(scanner, radius_mm):
    geometry = Geometry(scanner, Grid.around(scanner, (0, 0), radius_mm, MMR_VOXEL_MM), scanner_to_ras("HFS"))
    image = geometry.to_image(np.zeros(geometry.grid.shape, np.float32))
    return image, world(image.shape, image.affine)


def in_cylinder(image, centre_mm, half_length_mm):
    """For 30 cm of water with a 5 cm cold rod, 6 cm from its axis."""
    x, y, z = world(image.shape, image.affine)
    radius, to_rod = (np.hypot(x - centre_mm[0] - offset, y - centre_mm[1]) for offset in (0, 60))
    warm = (to_rod > 35) & (radius < 135)
    masks = {"all": warm, "centre": warm & (radius < 50), "edge": warm & (radius > 115), "rod": to_rod < 15}
    return {name: image.data[mask & (abs(z) < half_length_mm)].mean() / BQ_PER_ML for name, mask in masks.items()}


def cylinder():
    """42 cm long, with a ball of 20 times the uptake just beyond one end. The samples share no event."""
    affine, _ = centred_grid((64, 64, 84), 5.0)
    affine[:2, 3] += -20, 25
    x, y, z = world((64, 64, 84), affine)
    water, ball = np.hypot(x + 20, y - 25) < 150, (x + 50) ** 2 + (y - 25) ** 2 + (z - 175) ** 2 < 35**2
    activity = BQ_PER_ML * water * (np.hypot(x - 40, y - 25) >= 25) * np.where(ball, 20, 1)
    scan, rows = photon_scan("long", activity, 0.096 * water, affine, 1.4), []
    for share, samples in [(1, 1), (1 / 10, 3), (1 / 32, 3)]:
        for number in range(samples):
            acquisition = scan.acquire(draw=Draw(share, 1, pool=(number * share, (number + 1) * share)))
            for method in METHODS[1 if number else 0 :]:
                image, row = timed(method, acquisition)
                level = {"share": share, "prompts_M": image.facts["Prompts"][0] / 1e6}
                rows.append(row | level | in_cylinder(image, (-20, 25), 80))
                if share == 1:
                    slabs(method.name, image, "long")
    show(rows, "share", "method")


def slabs(label, image, name):
    """The body's activity over the truth, in 20 mm slabs from the middle out."""
    truth, mu = (resample_like(read_image(FOLDER / name / f"{key}.nii.gz"), image).data for key in ("act", "mu"))
    body, z = ndimage.binary_erosion(mu > 0.01, np.ones((7, 7, 1))), world(image.shape, image.affine)[2]
    masks = [body & (abs(z - centre_mm) < 10) for centre_mm in range(-120, 121, 20)]
    print(label, np.round([image.data[mask].sum() / truth[mask].sum() for mask in masks], 3), flush=True)


def abdomen():
    """A real CT, 34 cm long, with the uptake of FDG in its organs."""
    hounsfield, organs = (nib.load(DATA / f"abdomen-ct/{key}.nii.gz").get_fdata() for key in ("ct", "organs"))
    mu = 0.096 + np.where(hounsfield < 0, 9.6e-5, 5e-5) * hounsfield
    body = ndimage.binary_fill_holes(ndimage.binary_opening(hounsfield > -400, iterations=2), axes=(0, 1))
    uptake = {(1,): 2, (2, 3): 4, (5,): 2.5, (6, 7, 18, 19, 20): 1.5, (10, 11, 12, 13, 14): 0.4, (21,): 12, (51,): 3}
    activity = np.select(
        [*(np.isin(organs, labels) for labels in uptake), hounsfield > -30, hounsfield > -400],
        [*uptake.values(), 0.8, 0.3],
    )
    affine = centred_grid(mu.shape, 3.0)[0]
    scan = photon_scan("abdomen", BQ_PER_ML * activity * body, mu.clip(min=0) * body, affine, 6.4)
    acquisition = scan.acquire()
    for method in METHODS:
        image, row = timed(method, acquisition)
        slabs(f"{image.facts['Prompts'][0] / 1e6:.1f} M, {row}", image, "abdomen")


def events():
    """The cylinder in a quarter of the mMR's rings. A 400 ps list is split up, so that the levels share their noise."""
    scanner, stored, rows = plain_cylinder(335, 16, 4.0625, 504, 400), {}, []
    image, (x, y, _) = blank(Cylinder(scanner).detectors(Norm.ideal(scanner)).scanner, 162)
    water = np.hypot(x, y) < 150
    pet, mu = (image.with_data(np.float32(water * each)) for each in (BQ_PER_ML * (np.hypot(x - 60, y) >= 25), 0.096))
    whole, rng = EventSimulator(pet, mu, 1.2e6, scanner).realisation(0), np.random.default_rng(0)
    whole = replace(whole, store=lambda name, make: stored[name] if stored else stored.setdefault(name, make()))
    whole.model().sensitivity  # noqa: B018  # it is made once, and not timed
    for parts, used in [(1, 1), (4, 4), (16, 8)]:
        part_of = rng.integers(parts, size=len(whole.events))
        for number in range(used):
            chosen = np.flatnonzero(part_of == number)
            part = replace(
                whole, counts=whole.counts[chosen], scale=whole.scale / parts, singles=whole.singles / parts**0.5
            )
            for timing_ps, listed in {400: whole.events[chosen], 0: whole.events[chosen].untimed()}.items():
                for method in METHODS[1 if number else 0 :]:
                    image, row = timed(method, replace(part, events=listed))
                    rows.append(row | {"prompts_M": 1.2 / parts, "ps": timing_ps} | in_cylinder(image, (0, 0), 20))
    show(rows, "ps", "prompts_M", "method")


def head():
    """A simulated head with lesions, as it is and after the shipped denoiser."""
    rng, rows, model = np.random.default_rng(11), [], Keepnet().untrained()
    phantom = make_phantom(warped_mni152(rng), rng)
    scorer, brain = Scorer(phantom.pet, phantom.regions.data), phantom.regions.data > 0
    for counts in (30e6, 3e6):
        expected = expected_scan(phantom.pet, phantom.mu, counts)
        for method in METHODS:
            image, row = timed(method, realisation(expected, 1))
            fine = (image.data - blur(image.data, 5.0, image.voxel_mm))[brain].std() / image.data[brain].mean()
            cleaned = {
                name: denoise(image, mr=mr, model=model, device=CPU)
                for name, mr in {"MR": phantom.t1, "no MR": None}.items()
            }
            for name, each in ({"none": image} | cleaned).items():
                scores = scorer([each.data])
                errors = dict(zip(("brain", "hot", "cold"), scores.nrmse_percent, strict=True))
                found = {"activity": scores.activity_percent[0], "recovery": scores.recovery_percent[1], "fine": fine}
                rows.append({"M": counts / 1e6, "keepnet": name} | row | errors | found)
    print(pd.DataFrame(rows).round(2).sort_values(["M", "keepnet"]).to_string(), flush=True)


def sources():
    """A 2 cm ball of 100 times its background, and a point in air. `shell` is the mean 6 to 20 mm from its surface."""
    image, places = blank(MMR, 80)
    distance, water = np.linalg.norm(places - np.reshape([15, 0, 20], (3, 1, 1, 1)), axis=0), np.hypot(*places[:2]) < 70
    cases = {
        "ball": (water * np.where(distance < 10, 100, 1), 0.096 * water, 10, (1e5, 3e6)),
        "point": (distance == distance.min(), 0.096 * (np.hypot(places[0] + 50, places[1]) < 10), 0, (1e4, 1e6)),
    }
    rows = []
    for name, (activity, mu, radius_mm, levels) in cases.items():
        truth, near = blur(activity, BLUR_MM, image.voxel_mm), distance < radius_mm + 6
        shell = ~near & (distance < radius_mm + 20)
        for counts in levels:
            scan = realisation(expected_scan(*(image.with_data(np.float32(v)) for v in (activity, mu)), counts), 1)
            for method in METHODS:
                result, row = timed(method, scan)
                found = {"total": result.data[near].sum() / truth[near].sum(), "shell": result.data[shell].mean()}
                found["core"] = result.data[distance < max(radius_mm - 3, 3)].mean()
                found["shell_share"] = (result.data - truth)[shell].sum() / truth[near].sum()
                rows.append({"source": name, "prompts": counts} | row | found)
    print(pd.DataFrame(rows).round(3).to_string(), flush=True)


for part in (cylinder, abdomen, events, head, sources):
    if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
        part()
