"""The check of mu-maps, on scans made by tracking photons: the figures of docs/mu-maps.md.

python benchmarks/mu_maps.py FOLDER

The scans are kept in FOLDER. LOWPET_TEST_DATA must be set.
"""

import os
import shutil
import sys
import time
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy.spatial.transform import Rotation

from lowpet import Image
from lowpet.formats.heads import read_head
from lowpet.formats.mumap import read_mu_map
from lowpet.formats.siemens.files import read_norm, read_petlink
from lowpet.image.masks import bounding_box
from lowpet.image.resample import rescale
from lowpet.recon.mu_check.maps import ScanMaps
from lowpet.recon.mu_check.pose import distance_mm
from lowpet.runtime.errors import InputError
from lowpet.simulate.anatomy import Tissue, synthseg_tissues
from lowpet.simulate.phantom import tissue_table

DATA, FOLDER = Path(os.environ["LOWPET_TEST_DATA"]), Path(sys.argv[1])
FOLDER.mkdir(parents=True, exist_ok=True)
sys.path.insert(0, str(Path(shutil.copy(DATA.parent / "tools/photon_mc.py", FOLDER)).parent))
import photon_mc  # noqa: E402

TIME = 1 << 31


def rigid(shift_mm, degrees=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix(), shift_mm
    return matrix


def events(name, activity, mu):
    if not (FOLDER / name / "truth.json").exists():
        photon_mc.simulate(*(nib.Nifti1Image(each, mu.affine) for each in (activity, mu.data)), FOLDER / name, 1.0)
    words = np.fromfile(FOLDER / name / "scan.l", "<u4")
    return words[words < TIME]


def scan(name, words, prompts=None):
    """Every simulation has the same norm."""
    words = np.random.default_rng(0).permutation(words)[: prompts and int(1.26 * prompts)]
    listmode = read_petlink(FOLDER / name / "scan.l.hdr").with_norm(read_norm(FOLDER / name / "norm.n.hdr"))
    return replace(listmode, words=np.concatenate([[TIME], words, [TIME + 999]]).astype(np.uint32))


def report(title, listmode, mu, wrong, movements):
    print(f"{title}, {listmode.estimate_prompts(listmode.frame()) / 1e6:.1f} M prompts")
    points_mm = mu.world_mm(np.argwhere(mu.data[::4, ::4, ::4] > 0.05) * 4)
    points_mm = points_mm[points_mm[:, 2] > -70]  # without the neck
    cases = {"right": (mu, np.eye(4))} | {name: (mu.moved(each), each) for name, each in movements.items()}
    for name, (volume, movement) in (cases | {name: (each, None) for name, each in wrong.items()}).items():
        began = time.process_time()
        try:
            facts = ScanMaps.checked(listmode, [volume], False).facts
            outcome = facts["MuMapCheck"]["Result"]
            if movement is not None:
                outcome += f", {distance_mm(points_mm, facts['MuMapToScanRAS'][0] @ movement):.1f} mm off"
        except InputError as error:
            outcome = f"refused: {str(error).partition(': ')[2][:70]}"
        print(f"  {name:14} {time.process_time() - began:4.1f} s  {outcome}", flush=True)


def faults(mu, slices):
    return {"cut short": mu.with_data(mu.data[..., :slices]), "upside down": mu.with_data(mu.data[..., ::-1])}


def head(number):
    labels = synthseg_tissues(read_head("synthseg", number, DATA / f"heads/training_seg_{number}.nii.gz")).reoriented()
    box = bounding_box(labels.data > 0)
    labels = Image(labels.data[box], labels.affine @ rigid([part.start for part in box]))
    uptake, _, per_cm = tissue_table("fdg").T
    skin = np.arange(len(uptake)) == Tissue.SKIN
    mu, *parts = (rescale(labels.with_data(each[labels.data]), 2.0) for each in (per_cm, uptake * ~skin, uptake * skin))
    brain, rest = (events(f"{number}-{n}", 6000 * part.data, mu) for n, part in enumerate(parts))
    wrong = faults(mu, -15) | {"NEMA phantom": read_mu_map(DATA / "mmr-nema-norm/mu_map.hv", rigid((0, 0, 0)))}
    moves = {"15 mm": rigid((15, 0, 0)), "9 mm, 6 deg": rigid((6, -4, 5), (5, 0, -4))}
    for title, words, prompts in ("FDG", [brain, rest], None), ("FDG", [brain, rest], 1e5), ("brain", [brain], None):
        report(f"head {number}, {title}", scan(f"{number}-0", np.concatenate(words), prompts), mu, wrong, moves)


def abdomen():
    mu = read_mu_map(DATA / "abdomen-ct/ct.nii.gz", np.eye(4))
    mu = mu.moved(rigid(-mu.world_mm((np.array(mu.shape) - 1) / 2)))
    organs = np.asarray(nib.load(DATA / "abdomen-ct/organs.nii.gz").dataobj)
    words = events("abdomen", 1500.0 * (mu.data > 0.07) * (1 + 3 * np.isin(organs, [1, 2, 3, 5])), mu)
    moves = {"15 mm across": rigid((15, 0, 0)), "30 mm along": rigid((0, 0, 30))}
    for prompts in (None, 1e5):
        report("abdomen", scan("abdomen", words, prompts), mu, faults(mu, mu.shape[2] // 2 + 32), moves)


for each in (11, 12, 13):
    head(each)
abdomen()
