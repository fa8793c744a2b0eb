"""Which images a study makes, and what each is made from. Nothing here reads a file."""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from lowpet.formats.heads import HEADS, head_file
from lowpet.methods import make_method
from lowpet.methods._base import Method
from lowpet.methods._reconstruction import Reconstruction
from lowpet.simulate import FULL_COUNTS
from lowpet.study.config import Config
from lowpet.study.entries import HALVES, NOISE_FREE, STANDARD, VARIED, Entry
from lowpet.study.job import job_seed
from lowpet.study.quantities import Level
from lowpet.study.scans import Scan

# Levels that are not samples. Each has one realisation.
FULL, FRAMES, REALIGNED, REFERENCE = "full", "frames", "realigned", "reference"
MOST_IN_BATCH = 10
NO_MR = ".no-mr"  # ends the name of a model that is trained with its MR channels zeroed
_UNSHOWN = {"scans", "bids", "results", "shared", "heads", "sizes", "defaults", "plugins", "raw_bids"}
_SERVES = math.sqrt(10)  # a model serves scans with up to this factor more or fewer counts than it learned from


class MeasuredSubject(Scan):
    """A row of the table, with what `check` found in its files."""

    prompts: float  # estimated, in the time window
    frame_prompts: list[float]
    files_fingerprint: str  # of listmode, norm and mu-maps, or of the image
    mr_fingerprint: str
    pairs: float = 0  # of crystals in coincidence, if it is a list of events
    timed: bool = False
    rings: int = 0
    voxels: int = 0  # of one volume, if it is an image
    volumes: int = 1


class ModelName(NamedTuple):
    level: str
    label: str
    variant: str


class Batch(NamedTuple):
    """Realisations that one job draws from each of these scans."""

    level: str
    realisations: tuple[int, ...]
    subjects: list[str]


class Plan(BaseModel):
    """A checked study. It is frozen as JSON for cluster jobs, so that later edits cannot reach them."""

    config: Config
    reconstructions: dict[str, Entry]  # made of every subject, for others to start from
    compared: dict[str, Entry]  # the config's `methods`: denoisers, and reconstructions that may learn
    scans: dict[str, MeasuredSubject]
    model_fingerprints: dict[str, str] = {}
    batches: list[Batch] = []
    local_cores: int | None = None
    gpus: bool = False  # whether jobs ask for one
    gpu_partition: str | None = None  # on SLURM, if the default partition has none

    def seed(self, *job: object) -> int:
        return job_seed(self.config.seed, *job)

    @property
    def results(self) -> str:
        return self.config.results.rstrip("/")

    @property
    def shared(self) -> str:
        return (self.config.shared or self.results).rstrip("/")

    @property
    def counts_file(self) -> str:
        return self.shared + "/counts/{subject}/{level}/{realisation}.counts"

    @property
    def derivative_folder(self) -> str:
        return self.results + "/bids"

    @property
    def raw_folder(self) -> str:
        return self.results + "/rawdata"

    @cached_property
    def entries(self) -> dict[str, Entry]:
        return self.reconstructions | self.compared

    @cached_property
    def methods(self) -> dict[str, Method]:
        return {label: make_method(Method, entry.spec) for label, entry in self.entries.items()}

    def labels_of(self, kind: type[Method], among: dict[str, Entry]) -> list[str]:
        return [label for label in among if isinstance(self.methods[label], kind)]

    @property
    def learns_from_scans(self) -> bool:
        return any(scan.split == "train" for scan in self.scans.values())

    @property
    def derivative(self) -> bool:
        return self.config.bids is not None if self.config.derivative is None else self.config.derivative

    def phantoms(self, split: str) -> list[str]:
        return [f"phantom-{split}-{number + 1}" for number in range(getattr(self.config.phantoms, split))]

    def head(self, phantom: str) -> int:
        """Its number in a set of twenty."""
        _, split, number = phantom.split("-")
        return HEADS[split][int(number) - 1]

    def head_file(self, phantom: str) -> Path:
        return head_file(self.config.phantoms.anatomy, self.head(phantom), self.config.heads)

    def training_subjects(self, split: str, need_mr: bool, level: str | None = None) -> list[str]:
        """The subjects that methods learn from, or stop on."""
        if not self.learns_from_scans or level in (NOISE_FREE, VARIED):
            return self.phantoms(split)
        return sorted(name for name, scan in self.scans.items() if scan.split == split and (scan.mr or not need_mr))

    def training_scans(self, label: str, level: str, need_mr: bool) -> dict[str, list[tuple[str, int]]]:
        """By split: each subject and realisation that a method learns from, or stops on."""
        entry = self.compared[label]
        return {
            split: [
                (subject, number)
                for subject in self.training_subjects(split, need_mr, level)[:subjects]
                for number in self.realisations(subject, level, realisations)
            ]
            for split, subjects, realisations in (
                ("train", entry.subjects, entry.realisations),
                ("validation", None if self.methods[label].validates else 0, None),
            )
        }

    @property
    def scored(self) -> list[str]:
        return self.phantoms("test") + [name for name, scan in self.scans.items() if scan.split == "test"]

    @property
    def denoised(self) -> list[str]:
        return self.scored + [name for name, scan in self.scans.items() if scan.split is None]

    @cached_property
    def examples(self) -> list[str]:
        """The first test phantom and the first test scan."""
        return self.phantoms("test")[:1] + [name for name in self.scored if name in self.scans][:1]

    def keeps_images(self, subject: str) -> bool:
        return self.config.images == "all" or subject in self.examples or subject not in self.scored

    def has_mr(self, subject: str) -> bool:
        return subject not in self.scans or self.scans[subject].mr is not None

    def is_image(self, subject: str) -> bool:
        """Whether its row gives an image, which then stands for the reconstruction 'plain'."""
        return subject in self.scans and self.scans[subject].image is not None

    def whole_level(self, subject: str) -> str:
        """The level that has a scan's best single image."""
        return REALIGNED if REALIGNED in self.whole_levels(subject) else FULL

    def sampled_levels(self, subject: str) -> list[str]:
        if subject not in self.scans:
            return self.config.phantoms.counts + [NOISE_FREE] * bool(self.config.phantoms.noise_free_iterations)
        return self.config.measured.levels if self.scans[subject].split else []

    def whole_levels(self, subject: str) -> list[str]:
        if subject not in self.scans:
            return []
        framed = [FRAMES, REALIGNED] if self.config.measured.realign_to else [FRAMES]
        return [FULL, *(framed if self.scans[subject].frames else [])]

    def realisations(self, subject: str, level: str, count: int | None = None) -> range:
        if level == VARIED:
            varied = count or self.config.phantoms.varied
            return range(1, 1 + (varied if subject in self.phantoms("train") else min(varied, 12)))
        section = self.config.measured if subject in self.scans else self.config.phantoms
        return range(
            1, 1 + (1 if level in (FULL, FRAMES, REALIGNED, REFERENCE, NOISE_FREE) else count or section.realisations)
        )

    def counts(self, subject: str, level: str) -> float:
        """Prompts in one image at this level: nominal for a phantom, estimated for a scan."""
        if level.endswith(HALVES):
            return self.counts(subject, level[:-2]) / 2
        if subject not in self.scans:
            return FULL_COUNTS if level in (REFERENCE, NOISE_FREE) else Level.parse(level).counts(FULL_COUNTS)
        scan = self.scans[subject]
        if level in (FRAMES, REALIGNED):
            return sum(scan.frame_prompts) / (len(scan.frames) if level == FRAMES else 1)
        return scan.prompts if level in (FULL, REFERENCE) else Level.parse(level).counts(scan.prompts)

    def draw(self, subject: str, level: str) -> dict[str, Any] | None:
        """How a scan's events are sampled. Held-out events come from one end of the pool and samples from the other."""
        measured = self.config.measured
        held_out = measured.held_out_share if measured.reference == "held-out" else 0.0
        if level == FULL:
            return None
        common = {"pool_seed": self.seed("pool", subject), "study_seed": self.config.seed}
        if level == REFERENCE:
            return common | {"level": f"{100 * held_out}%", "pool": [0.0, held_out], "replace": False}
        return common | {"level": level, "pool": [held_out, 1.0], "replace": measured.draw == "bootstrap"}

    def references(self, subject: str) -> list[str]:
        return [self.config.measured.reference] if subject in self.scans else list(self.config.phantoms.references)

    def target(self, subject: str, label: str | None = None) -> str:
        own = self.compared[label].target if label else None
        if subject in self.scans and own != "split":
            return self.config.measured.reference
        return own or self.config.phantoms.target

    def learns(self, label: str) -> bool:
        return label in self.compared and self.compared[label].model is None and self.methods[label].learns

    def uses_mr(self, subject: str, label: str) -> bool:
        method, entry = self.methods[label], self.entries[label]
        if method.mr == "either":
            return self.has_mr(subject)
        if entry.model:
            return entry.model_uses_mr
        if method.mr == "optional":
            return self.has_mr(subject) and all(
                self.training_subjects(split, True, entry.trained_at) for split in ("train", "validation")
            )
        return method.mr == "required"

    def offers(self, subject: str) -> set[str | None]:
        """What a reconstruction may need, that this subject's scans have."""
        scan, scanner = self.scans.get(subject), self.config.phantoms.scanner
        if self.is_image(subject):
            return set()
        listed, timed = (scan.pairs, scan.timed) if scan else (scanner, scanner and scanner.timing_ps)
        return {None, "time of flight" if timed else None if listed else "sinograms"}

    def allows(self, subject: str, label: str) -> bool:
        """Whether its scans have the data and the MR that a method needs."""
        method = self.methods[label]
        has_data = not isinstance(method, Reconstruction) or method.data_needed in self.offers(subject)
        return has_data and (self.has_mr(subject) or not self.uses_mr(subject, label))

    def shows_activity(self, label: str) -> bool:
        return getattr(self.methods[label], "is_activity", True)

    def reconstructed(self, subject: str, activity: bool) -> list[str]:
        """The reconstructions that its scans allow: those that show the activity, or else the others."""
        labels = ["plain"] if self.is_image(subject) else filter(partial(self.allows, subject), self.reconstructions)
        return [label for label in labels if self.shows_activity(label) == activity]

    def methods_at(self, subject: str, level: str) -> list[str]:
        """Every reconstruction and, unless the subject is learned from, every other method that its scans allow."""
        made = list(STANDARD) if level == NOISE_FREE else self.reconstructed(subject, activity=True)
        scored = subject in self.scored and level in self.sampled_levels(subject)
        return made + [
            label
            for label, entry in (self.compared.items() if subject in self.denoised else ())
            if (scored or not entry.sweep)
            and (entry.levels is None or subject in self.scans or level in entry.levels)
            and self.allows(subject, label)
            and set(self.methods[label].reconstructions) <= set(made)
            and not (level == NOISE_FREE and isinstance(self.methods[label], Reconstruction))
        ]

    def is_trial(self, label: str) -> bool:
        """Whether one job applies and scores this method on all test subjects, without saving its images."""
        return label in self.compared and (self.config.images == "examples" or bool(self.compared[label].sweep))

    def labels(self, subject: str, level: str) -> list[str]:
        """The methods whose images are saved."""
        return [
            label
            for label in self.methods_at(subject, level)
            if label in self.reconstructions or (self.keeps_images(subject) and not self.compared[label].sweep)
        ]

    def iterated(self, subject: str, level: str) -> list[str]:
        """The reconstructions of which some iterations are saved too."""
        if level in (FRAMES, REALIGNED, NOISE_FREE) or not self.keeps_images(subject):
            return []
        return [label for label in self.labels(subject, level) if self.entries[label].keep]

    def saved_images(self) -> Iterator[tuple[str, str, int, str]]:
        """The subject, level, realisation and label of every image that the study is run for."""
        for subject in [*self.phantoms("test"), *self.scans]:
            for level in self.whole_levels(subject) + self.sampled_levels(subject):
                unshown = [] if level in (NOISE_FREE, REALIGNED) else self.reconstructed(subject, activity=False)
                labels = self.labels(subject, level) + unshown
                yield from ((subject, level, n, label) for n in self.realisations(subject, level) for label in labels)

    @cached_property
    def test_subjects(self) -> dict[tuple[str, str], list[str]]:
        """Those that each compared method is scored on, by level and label."""
        found: dict[tuple[str, str], list[str]] = {}
        for subject in self.scored:
            for level in self.sampled_levels(subject):
                for label in filter(self.compared.__contains__, self.methods_at(subject, level)):
                    found.setdefault((level, label), []).append(subject)
        return found

    @property
    def training_levels(self) -> list[str]:
        return self.config.measured.levels if self.learns_from_scans else self.config.phantoms.counts

    def training_counts(self, level: str) -> float:
        counts = [self.counts(subject, level) for subject in self.training_subjects("train", False)]
        return sum(counts) / len(counts)

    def model(self, subject: str, level: str, label: str) -> ModelName:
        """The model trained nearest to this image's counts. If none is near, phantoms are simulated at a new level."""
        counts = max(self.counts(subject, level), 1.0)

        def distance(candidate: str) -> float:
            return abs(math.log(max(self.training_counts(candidate), 1.0) / counts))

        nearest = min(self.training_levels, key=distance, default=None)
        if fixed := self.compared[label].trained_at or (level == NOISE_FREE and level):
            nearest = fixed
        elif nearest is None or (not self.learns_from_scans and distance(nearest) > math.log(_SERVES)):
            nearest = str(Level(3 * 10 ** min(max(round(math.log10(counts / 3)), 5), 8)))
        zeroed = self.methods[label].mr == "optional" and not self.uses_mr(subject, label)
        return ModelName(nearest, label, NO_MR if zeroed else "")

    def design(self) -> dict[str, int]:
        """How many subjects of each kind the study has."""
        learns = any(map(self.learns, self.compared))
        counts = {split: len(self.training_subjects(split, False)) * learns for split in ("train", "validation")}
        return counts | {
            "test": len(self.scored),
            "phantoms": self.config.phantoms.test + sum(counts.values()) * (not self.learns_from_scans),
            "scans": sum(scan.image is None for scan in self.scans.values()),
            "images": sum(scan.image is not None for scan in self.scans.values()),
            "sampled": sum(scan.split is not None for scan in self.scans.values()),
        }

    def resolved_config(self) -> dict[str, Any]:
        """The config with every default filled in, and no path: those can hold a patient's name."""
        return self.config.model_dump(mode="json", exclude=_UNSHOWN) | {
            "reconstructions": {
                label: entry.spec | {"keep": entry.keep} for label, entry in self.reconstructions.items()
            },
            "methods": {label: entry.spec | entry.options() for label, entry in self.compared.items()},
        }
