"""What each job asks a scheduler for. A method states its own cost; this adds what the job does round it.

A measured scan's grid is known only once its events are read, so its jobs are sized for the whole field of view.
"""

import math
from collections.abc import Callable
from typing import Any

from lowpet.methods._cost import NETWORK_MB, Cost, Size
from lowpet.scanner.rings import MMR, MMR_VOXEL_MM
from lowpet.study.plan import FRAMES, Plan

_HEAD_MM = 260.0
_START_MB, _START_S = 600, 180  # an interpreter with torch, and compiling kernels on a new node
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

    def of(self, rule: str, samples: int = 1) -> dict[str, Any]:
        def mem_mb(wildcards: Any, threads: int, attempt: int) -> int:
            used_mb = self._cost(rule, wildcards, threads).memory_mb + _SAMPLE_MB * (samples - 1)
            return math.ceil((_START_MB + 1.2 * used_mb) * attempt)

        def runtime(wildcards: Any, threads: int, attempt: int) -> int:
            seconds = _START_S + _SLOW_CORE * samples * self._cost(rule, wildcards, threads).core_s / threads**0.8
            return math.ceil(seconds / 60) * 2 ** (attempt - 1)

        def gpu(wildcards: Any) -> int:
            return int(rule == "varied" or self._plan.methods[wildcards.label].uses_gpu)

        asked: dict[str, Callable[..., int] | str] = {"mem_mb": mem_mb, "runtime": runtime}
        if self._plan.gpus and rule in _GPU_RULES:
            # One partition for the whole rule, since its jobs share submissions.
            asked |= {"gpu": gpu} | ({"slurm_partition": self._plan.gpu_partition} if self._plan.gpu_partition else {})
        return asked

    def _size(self, subject: str, level: str | None, threads: int) -> Size:
        plan, scan, scanner = self._plan, self._plan.scans.get(subject), self._plan.config.phantoms.scanner
        if scan and scan.image:
            return Size(4e-6 * scan.voxels, 0, 0, threads=threads)
        width_mm = 2 * MMR.field_radius_mm if scan else _HEAD_MM
        across = width_mm / (plan.config.measured.voxel_mm if scan else MMR_VOXEL_MM)
        image_mb = 4e-6 * across**2 * MMR.slices * self._longest
        pairs = scan.pairs if scan else (scanner.rings * scanner.crystals) ** 2 / 2 if scanner else 0
        if not pairs or level is None:
            rays = MMR.views * min(1.2 * width_mm / MMR_VOXEL_MM, MMR.radial_bins)
            return Size(image_mb, 4e-6 * rays * MMR.planes, 7e-8 * rays * across, threads=threads)
        millions = (max(scan.frame_prompts) if scan and level == FRAMES else plan.counts(subject, level)) / 1e6
        return Size(image_mb, 100 + 12 * millions, 0.3 * millions, 3e-7 * pairs, threads)

    def _cost(self, rule: str, wildcards: Any, threads: int) -> Cost:
        plan, level, label = self._plan, wildcards.get("level"), wildcards.get("label")
        subject = wildcards.get("subject")
        if rule in ("train", "tune"):
            return self._fit_cost(level, label, threads)
        if rule == "trial":
            counts = {name: len(plan.realisations(name, level)) for name in plan.test_subjects[level, label]}
            size = self._size(max(counts, key=plan.scans.__contains__), level, threads)
            scoring = Cost((25 + 4 * max(counts.values())) * size.image_mb, size.image_mb)
            return (plan.methods[label].cost(size) + scoring).repeated(sum(counts.values()))
        if rule == "report":
            size = self._size(next(iter(plan.scans), ""), None, threads)
            memory_mb = NETWORK_MB + 60 * size.image_mb + size.data_mb
            return Cost(memory_mb, 60 + 5 * len(plan.scans) + 10 * len(plan.compared))
        size, scan = self._size(subject, level, threads), plan.scans.get(subject)
        frames = 1
        if scan and (scan.image or level == FRAMES or rule == "sum_frames"):
            frames = scan.volumes if scan.image else len(scan.frames)
        series = Cost(3 * frames * size.image_mb, frames * size.image_mb / 4)
        corrections = Cost(7 * size.data_mb, 30 + 10 * size.projection_s + (scan.prompts / 2e7 if scan else 0))
        if rule in ("simulate", "histogram"):
            return corrections
        if rule == "varied":
            return Cost(1000 + 8 * size.data_mb, 100 + 150 * size.projection_s)
        if rule in ("reconstruct", "denoise", "frames"):
            each = plan.methods[label].cost(size) + Cost(2 * len(plan.entries[label].keep) * size.image_mb, 0)
            if rule == "frames":
                each = Cost(max(each.memory_mb, corrections.memory_mb), each.core_s + corrections.core_s)
            return each.repeated(frames) + series
        if rule in ("score", "figure"):
            images = len(plan.labels(subject, level)), len(plan.realisations(subject, level))
            return Cost((sum(images) + 25) * size.image_mb, math.prod(images) * size.image_mb / 30) + series
        return Cost(500 + 15 * size.image_mb, 5) + series

    def _fit_cost(self, level: str, label: str, threads: int) -> Cost:
        plan, method = self._plan, self._plan.methods[label]
        scans = [scan for split in plan.training_scans(label, level, False).values() for scan in split]
        halved = plan.entries[label].target == "split"  # each half of a scan is then an example
        size = self._size(scans[0][0], level if method.learns_from_counts else None, threads)
        return method.fit_cost(size, len(scans) * (1 + halved))
