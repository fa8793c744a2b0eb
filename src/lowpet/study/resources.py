"""What each job asks a scheduler for.

The constants are fitted to the time and peak memory that each job writes to its log. A measured scan's grid is
known only once its events are read, so its jobs are sized for the whole field of view.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from lowpet.methods import all_methods
from lowpet.methods.reconstruction._from_counts import FromCounts
from lowpet.scanner.rings import MMR, MMR_VOXEL_MM
from lowpet.study.plan import FRAMES, Plan

_HEAD_MM = 260.0
_START_MB, _START_S = 600, 180  # an interpreter with torch, and compiling kernels on a new node
_MODEL_MB = 1500  # the largest network, with its maps of one tile
_SAMPLE_MB = 100  # each further realisation of a pass
_SLOW_CORE = 4  # allows for a core this many times slower than the one measured
_THREADS = {
    "simulate": 2,
    "histogram": 4,
    "frames": 8,
    "reconstruct": 4,
    "tune": 4,
    "train": 8,
    "denoise": 2,
    "trial": 4,
    "varied": 4,
}
_GPU_RULES = ("reconstruct", "frames", "train", "tune", "denoise", "trial", "varied")


class _Size(NamedTuple):
    image_mb: float
    sinogram_mb: float
    iteration_s: float  # one forward and back projection


class Needs:
    """Snakemake resources by rule. Memory and time grow with each attempt."""

    def __init__(self, plan: Plan) -> None:
        self._plan, scanner = plan, plan.config.phantoms.scanner
        rings = [MMR.rings, scanner.rings if scanner else 0, *(scan.rings for scan in plan.scans.values())]
        self._longest = max(rings) / MMR.rings  # the largest image's slices, over the mMR's

    def threads(self, rule: str) -> int:
        """On a small machine, jobs side by side are quicker than threads: each spends seconds starting up."""
        most, cores = _THREADS[rule], self._plan.local_cores
        networks = sum(self._plan.learns(label) and method.validates for label, method in self._plan.methods.items())
        return most if cores is None or (rule == "train" and networks < 2) else max(min(most, cores // 2), 1)

    def of(self, rule: str, samples: int = 1) -> dict[str, Callable[..., int]]:
        def mem_mb(wildcards: Any, threads: int, attempt: int) -> int:
            used_mb = self._use(rule, wildcards, threads)[0] + _SAMPLE_MB * (samples - 1)
            return math.ceil((_START_MB + 1.2 * used_mb) * attempt)

        def runtime(wildcards: Any, threads: int, attempt: int) -> int:
            seconds = _START_S + _SLOW_CORE * samples * self._use(rule, wildcards, threads)[1] / threads**0.8
            return math.ceil(seconds / 60) * 2 ** (attempt - 1)

        def gpu(wildcards: Any) -> int:
            return int(rule == "varied" or all_methods()[self._spec(wildcards.label)["method"]].uses_gpu)

        return {"mem_mb": mem_mb, "runtime": runtime} | ({"gpu": gpu} if self._plan.gpus and rule in _GPU_RULES else {})

    def _spec(self, label: str) -> dict[str, Any]:
        return (self._plan.reconstructions.get(label) or self._plan.denoisers[label]).spec

    def _size(self, measured: bool) -> _Size:
        width_mm = 2 * MMR.field_radius_mm if measured else _HEAD_MM
        across = width_mm / (self._plan.config.measured.voxel_mm if measured else MMR_VOXEL_MM)
        rays = MMR.views * min(1.2 * width_mm / MMR_VOXEL_MM, MMR.radial_bins)
        return _Size(4e-6 * across**2 * MMR.slices, 4e-6 * rays * MMR.planes, 7e-8 * rays * across)

    def _pairs(self, subject: str) -> float:
        """Of crystals, if the subject's scans are lists of events."""
        scan, scanner = self._plan.scans.get(subject), self._plan.config.phantoms.scanner
        return scan.pairs if scan else (scanner.rings * scanner.crystals) ** 2 / 2 if scanner else 0

    def _use(self, rule: str, wildcards: Any, threads: int) -> tuple[float, float]:
        """Megabytes, and seconds on one core."""
        plan, subject, level = self._plan, wildcards.get("subject"), wildcards.get("level")
        scan = plan.scans.get(subject)
        image_mb, sinogram_mb, iteration_s = self._size(scan is not None if subject else plan.learns_from_scans)
        image_mb *= self._longest
        frames = len(scan.frames) if scan and (level == FRAMES or rule == "sum_frames") else 1
        spec = self._spec(wildcards.label) if wildcards.get("label") else {}
        corrections = (7 * sinogram_mb, 10 + 10 * iteration_s + (scan.prompts / 2e7 if scan else 0))
        updates = spec.get("iterations", 0) * spec.get("subsets", 1)
        kept = len(plan.reconstructions[wildcards.label].keep) if rule == "reconstruct" else 0
        em = (
            5 * sinogram_mb + (spec.get("subsets", 1) + threads + 2 * kept + 8) * image_mb,
            (spec.get("iterations", 0) + 4) * iteration_s + updates * image_mb / 2000,
        )
        if rule in ("simulate", "histogram", "reconstruct", "frames") and (pairs := self._pairs(subject)):
            millions = (max(scan.frame_prompts) if scan and level == FRAMES else plan.counts(subject, level)) / 1e6
            events_mb, passes = 500 + 60 * millions, updates / spec.get("subsets", 1) + 2
            corrections = events_mb, 30 + millions + (scan.prompts / 2e7 if scan else 0)
            em = em[0] - 5 * sinogram_mb + events_mb, 0.3 * passes * millions + 3e-7 * pairs + updates * image_mb / 500
        if rule in ("simulate", "histogram"):
            return corrections
        if rule == "reconstruct":
            return em
        if rule == "varied":
            return 1000 + 8 * sinogram_mb, 100 + 150 * iteration_s
        if rule == "frames":
            return max(corrections[0], em[0]) + 2 * frames * image_mb, frames * (corrections[1] + em[1])
        if rule in ("train", "tune"):
            entry, method = plan.denoisers[wildcards.label], plan.methods[wildcards.label]
            split = entry.target == "split"  # each half of a scan is then an example
            examples = sum(map(len, plan.lessons(wildcards.label, level, False).values())) * (1 + split)
            most_s = 60 * (spec.get("minutes") or math.inf) * threads
            if isinstance(method, FromCounts):
                held_mb = sinogram_mb * (0.3 if method.rebinned else 4) + 8 * image_mb
                network_mb = 2e-5 * (method.parameter_count() or 0) + 2 * _MODEL_MB * method.validates
                unrolled = max(updates, 2 * spec.get("modules", 0), spec.get("rounds", 0))
                step_s = 1 + 0.2 * unrolled * (not getattr(method, "sequential", False))
                step_s += 2 * iteration_s * spec.get("start_iterations", 0) * split
                fit_s = min(spec["steps"] * step_s, most_s) if method.validates else 12 * examples * em[1]
                return network_mb + examples * held_mb + 8 * sinogram_mb, fit_s + 30 * examples
            flat = getattr(method, "dimensions", 3) == 2
            whole = image_mb / 4e-6 * (spec["batch"] / MMR.slices if flat else 1)
            voxels = spec["patch"] ** (3 - flat) * spec["batch"] if spec.get("patch") else whole
            training_s = min(spec.get("steps", 0) * voxels * 2.5e-6, most_s)
            activations_mb = _MODEL_MB + 2e-3 * voxels if rule == "train" else 0
            copies = 6 if "weights" in spec else 20  # keepnet holds one form of each example, in half precision
            scan_mb, scan_s = (0, 0) if method.uses_counts == "never" else corrections
            preparing_s = examples * (image_mb / 3 + scan_s)
            return copies * examples * image_mb + activations_mb + scan_mb, training_s + preparing_s
        if rule == "report":
            return _MODEL_MB + 60 * image_mb + sinogram_mb, 60 + 5 * len(plan.scans) + 10 * len(plan.denoisers)
        if rule in ("trial", "denoise") and (method := plan.methods[wildcards.label]).uses_counts == "always":
            subjects = plan.test_subjects[level, wildcards.label] if rule == "trial" else [subject]
            cases = sum(len(plan.realisations(name, level)) for name in subjects) if rule == "trial" else 1
            each_s = 20 + 2 * em[1] + image_mb * (0.5 * updates if method.validates else 0.3 * spec.get("steps", 0))
            return 2 * _MODEL_MB + 8e-6 * (
                method.parameter_count() or 0
            ) + 12 * sinogram_mb + 250 * image_mb, cases * each_s
        if rule == "trial":
            cases = sum(len(plan.realisations(name, level)) for name in plan.test_subjects[level, wildcards.label])
            return _MODEL_MB + (
                40 + 4 * cases / len(plan.test_subjects[level, wildcards.label])
            ) * image_mb, 4 * cases * image_mb
        if rule == "denoise" and "steps" in spec:
            return _MODEL_MB + (15 + 3 * frames) * image_mb, 5 + frames * image_mb
        if rule in ("score", "figure"):
            images = len(plan.labels(subject, level)), len(plan.realisations(subject, level))
            return (sum(images) + 25) * image_mb, math.prod(images) * image_mb / 30
        return 500 + (15 + 3 * frames) * image_mb, 5 + frames * image_mb / 4
