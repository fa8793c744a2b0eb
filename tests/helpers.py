"""Test inputs. The listmode here comes from straight photon paths, with none of lowpet's geometry."""

import json

import nibabel as nib
import numpy as np
from click.testing import CliRunner

from lowpet import Grid, Scanner
from lowpet.cli import main

# Small enough for dense matrices and for the emulated GPU, with every feature of the mMR's geometry.
SMALL = Scanner("small", 8, 72, 9, 44, radius_mm=60.0, ring_pitch_mm=4.0, span=3, max_ring_difference=7)
SMALL_GRID = Grid((14, 14, 15), (3.0, 3.0, 2.0), (4.0, -3.0))

PROMPT, TIME = 1 << 30, 1 << 31
SIGNS = {"HFS": (-1, -1, -1), "HFP": (1, 1, -1), "FFS": (1, -1, 1), "FFP": (-1, 1, 1)}
LISTMODE_KEYS = {
    "!INTERFILE": "",
    "!originating system": 2008,
    "%SMS-MI header name space": "PETLINK bin address",
    "name of data file": "scan.l",
    "%study date (yyyy:mm:dd)": "2020:01:02",
    "%study time (hh:mm:ss GMT+00:00)": "12:00:00",
    "isotope name": "F-18",
    "isotope gamma halflife (sec)": 6586.2,
    "isotope branching factor": 0.97,
    "tracer activity at time of injection (Bq)": "2e+008",
    "%tracer injection date (yyyy:mm:dd)": "2020:01:02",
    "%tracer injection time (hh:mm:ss GMT+01:00)": "12:00:00",
    "%patient orientation": "HFS",
    "start horizontal bed position (mm)": 0,
    "number of rings": 64,
    "%LM event and tag words format (bits)": 32,
    "%axial compression": 1,
}
NORM_KEYS = {
    "!INTERFILE": "",
    "!originating system": 2008,
    "%SMS-MI header name space": "normalization header",
    "!name of data file": "norm.n",
    "%scanner quantification factor (Bq*s/ECAT counts)": "2e+007",
}


def header_bytes(keys):
    return "".join(f"{key}:={value}\r\n" for key, value in keys.items()).encode()


def addresses(points_mm, rng):
    """Bin addresses of the pairs from these points (scanner frame) that the mMR would see, about one in six."""
    up, turn = rng.uniform(-0.42, 0.42, len(points_mm)), rng.uniform(0, 2 * np.pi, len(points_mm))
    way = np.stack([np.cos(turn), np.sin(turn), up / np.sqrt(1 - up**2)], axis=1)
    along = (points_mm[:, :2] * way[:, :2]).sum(axis=1)
    half = np.sqrt(along**2 + 335**2 - (points_mm[:, :2] ** 2).sum(axis=1))
    ends = np.stack([points_mm + (sign * half - along)[:, None] * way for sign in (1, -1)])
    c = np.round(np.arctan2(ends[..., 0], -ends[..., 1]) * 504 / (2 * np.pi)).astype(int) % 504
    r = np.round(ends[..., 2] / 4.0625 + 31.5).astype(int)
    table = np.full((504, 504), -1)
    view, t = np.mgrid[:252, -172:172]
    table[(view + t // 2) % 504, (view - (t + 1) // 2 + 252) % 504] = view * 344 + t + 172
    swap = table[c[0], c[1]] < 0
    c, r = np.where(swap, c[::-1], c), np.where(swap, r[::-1], r)
    d, ray = r[1] - r[0], table[c[0], c[1]]
    seen = (ray >= 0) & (r >= 0).all(axis=0) & (r < 64).all(axis=0) & (abs(d) <= 60) & (c % 9 != 0).all(axis=0)
    d, a = d[seen], abs(d[seen])
    first = np.where(a > 0, 64 + (a - 1) * (128 - a) + (d > 0) * (64 - a), 0)
    return ((first + r.min(axis=0)[seen]) * 252 * 344 + ray[seen]).astype(np.uint32)


def ball(centre_mm, radius_mm, count, rng):
    way = rng.normal(size=(count, 3))
    return centre_mm + way / np.linalg.norm(way, axis=1)[:, None] * radius_mm * rng.random((count, 1)) ** (1 / 3)


def points_from(volume, count, rng):
    """Emission points, in the scanner frame, of an image that lies head first and supine."""
    chosen = np.repeat(np.arange(volume.data.size), rng.poisson(volume.data.ravel() * (count / volume.data.sum())))
    indices = np.transpose(np.unravel_index(chosen, volume.shape)) + rng.uniform(-0.5, 0.5, (len(chosen), 3))
    return -rng.permutation(volume.world_mm(indices)) + rng.normal(0, 1.7, indices.shape)


def timed(events, seconds, start_s=0):
    """The events, spread evenly, with a time tag before each millisecond."""
    ms = np.arange(round(seconds * 1000))
    return np.insert(np.asarray(events, np.uint32), ms * len(events) // len(ms), TIME + round(1000 * start_s) + ms)


def write_scan(folder, words, **changes):
    """Changes name a header key by any part of it, with _ for a space. None leaves the key out."""
    keys = dict(LISTMODE_KEYS)
    for part, value in changes.items():
        keys[next(key for key in keys if part.replace("_", " ") in key)] = value
    folder.mkdir(parents=True, exist_ok=True)
    np.asarray(words, "<u4").tofile(folder / "scan.l")
    (folder / "scan.l.hdr").write_bytes(header_bytes({key: value for key, value in keys.items() if value is not None}))
    return folder / "scan.l.hdr"


def write_norm(folder, paralysing=0.0):
    """Identical crystals, and the loss of efficiency that geometry gives oblique lines."""
    segment = np.repeat([0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5], [127, 115, 115, 93, 93, 71, 71, 49, 49, 27, 27])
    axial = (1 + (11 * segment * 4.0625 / 670) ** 2) ** 2
    parts = [np.ones(127 * 344 + 344 * 9 + 64 * 504), axial, np.full(64, paralysing), np.zeros(64 + 9), np.ones(837)]
    np.concatenate(parts).astype("<f4").tofile(folder / "norm.n")
    (folder / "norm.n.hdr").write_bytes(header_bytes(NORM_KEYS))
    return folder / "norm.n.hdr"


def centred_grid(shape, voxel_mm):
    """An affine, and the coordinates (3, x, y, z) of its voxels."""
    affine = np.diag([*np.broadcast_to(voxel_mm, 3), 1.0])
    affine[:3, 3] = -(np.array(shape) - 1) / 2 * voxel_mm
    return affine, world(shape, affine)


def world(shape, affine):
    return np.tensordot(affine[:3, :3], np.indices(shape[:3]), 1) + affine[:3, 3, None, None, None]


def save(path, data, affine):
    nib.save(nib.Nifti1Image(np.asarray(data, np.float32), affine), path)
    return path


def load(path):
    """Voxels, their coordinates and the sidecar, read without lowpet."""
    image, sidecar = nib.load(path), path.with_name(path.name.split(".nii")[0] + ".json")
    return image.get_fdata(), world(image.shape, image.affine), json.loads(sidecar.read_text())


def centre_of_mass(data, coordinates, near, within_mm):
    weights = data * (np.linalg.norm(coordinates - np.reshape(near, (3, 1, 1, 1)), axis=0) < within_mm)
    return (coordinates * weights).sum(axis=(1, 2, 3)) / weights.sum()


def lowpet(*arguments):
    """Run a command that must succeed; returns what it printed."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def refused(*arguments):
    """Run a command that must fail with a message, not a traceback; returns the message."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code != 0
    return result.stderr
