"""What the jobs that make tables, figures, the report and BIDS datasets are given."""

from functools import cached_property
from typing import Any

from lowpet.study.entries import NOISE_FREE
from lowpet.study.files import Files
from lowpet.study.making import Making
from lowpet.study.plan import FRAMES, FULL, ModelName, Plan

_MOST_SCANS_SHOWN = 6  # slice by slice, besides the examples; each adds about a megabyte


class Showing:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._files, self._making = plan, Files(plan), Making(plan)

    def _images(self, subject: str, level: str, labels: list[str], suffix: str = ".nii.gz") -> list[list[Any]]:
        numbers = self._plan.realisations(subject, level)
        return [[label, [self._files.image(subject, level, n, label, suffix) for n in numbers]] for label in labels]

    def _scoring(self, subject: str, level: str) -> dict[str, Any]:
        plan, files = self._plan, self._files
        sampling = plan.config.measured.draw if subject in plan.scans else "none" if level == NOISE_FREE else "poisson"
        return {
            "names": {"subject": subject, "level": level, "sampling": sampling},
            "references": {kind: files.reference(subject, kind) for kind in plan.references(subject)},
            "regions": files.of_subject(subject, "regions"),
        }

    def score(self, subject: str, level: str) -> dict[str, Any]:
        plan = self._plan
        labels = [label for label in plan.labels(subject, level) if not plan.is_trial(label)]
        made_from = {label: names[0] for label in labels if (names := plan.methods[label].reconstructions)}
        return self._scoring(subject, level) | {"images": self._images(subject, level, labels), "made_from": made_from}

    def score_iterates(self, subject: str, level: str, label: str) -> dict[str, Any]:
        images = self._images(subject, level, [label], ".iterates.nii.gz")
        return self._scoring(subject, level) | {"images": images, "made_from": {}}

    def trial_cases(self, level: str, label: str) -> list[dict[str, Any]]:
        def inputs(subject: str) -> list[dict[str, Any]]:
            return [self._making.inputs(subject, level, n, label) for n in self._plan.realisations(subject, level)]

        subjects = self._plan.test_subjects[level, label]
        return [self._scoring(subject, level) | {"realisations": inputs(subject)} for subject in subjects]

    def probe_cases(self, level: str, label: str) -> list[dict[str, Any]]:
        """The first realisation and reference of each trial."""
        return [
            case | {"realisations": case["realisations"][:1], "references": dict([*case["references"].items()][:1])}
            for case in self.trial_cases(level, label)
        ]

    @cached_property
    def tables(self) -> dict[str, list[str]]:
        """The parts of each table."""
        plan, files = self._plan, self._files
        cases = [{"subject": name, "level": level} for name in plan.scored for level in plan.sampled_levels(name)]
        tables = {
            "metrics": [files.scores.format(**case) for case in cases],
            "sweeps": [],
            "robustness": [],
        }
        for level, label in plan.test_subjects:
            swept = plan.compared[label].sweep
            if plan.is_trial(label):
                tables["sweeps" if swept else "metrics"].append(files.trial.format(level=level, label=label))
            if plan.config.robustness and not swept:
                tables["robustness"].append(files.probe.format(level=level, label=label))
        tables["sweeps"] += [
            files.iterate_scores.format(**case, label=label) for case in cases for label in plan.iterated(**case)
        ]
        return tables

    def figure(self, subject: str, level: str) -> dict[str, Any]:
        plan, files, labels = self._plan, self._files, self._plan.labels(subject, level)
        found: dict[str, Any] = {"images": [files.image(subject, level, 1, label) for label in labels]}
        if plan.has_mr(subject):
            found["mr"] = files.mr(subject)
        if level in plan.sampled_levels(subject):
            found["reference"] = files.reference(subject, plan.references(subject)[0])
            found["regions"] = files.of_subject(subject, "regions")
            trials = [files.trial.format(level=level, label=label) for label in labels if plan.is_trial(label)]
            found["scores"] = [files.scores.format(subject=subject, level=level), *trials]
        return found

    @cached_property
    def models(self) -> list[ModelName]:
        """Those that the study makes."""
        plan = self._plan
        cases = {(subject, level, label) for subject, level, _, label in plan.saved_images()}
        cases |= {(name, level, label) for (level, label), names in plan.test_subjects.items() for name in names}
        return sorted({plan.model(*case) for case in cases if plan.learns(case[2])})

    def _view(self, subject: str, level: str) -> dict[str, Any]:
        plan, files, scored = self._plan, self._files, level in self._plan.sampled_levels(subject)
        return {
            "subject": subject,
            "level": level,
            "images": self._images(subject, level, plan.labels(subject, level)),
            "reference": files.reference(subject, plan.references(subject)[0]) if scored else None,
            "regions": files.of_subject(subject, "regions") if scored else None,
            "mr": files.mr(subject),
        }

    def _summary(self, subject: str, level: str) -> dict[str, Any]:
        files = self._files
        counts = None if self._plan.is_image(subject) else files.counts_of(subject, level, 1)
        pet = files.image(subject, level, 1, "plain")
        return {"subject": subject, "pet": pet, "counts": counts, "mr": files.mr(subject)}

    def _sidecars(self) -> list[list[str]]:
        """Rows of subject, level, method and a sidecar that can hold warnings."""
        plan, files = self._plan, self._files
        registered = [name for name in plan.scans if plan.has_mr(name) and name in plan.denoised]
        return [[name, FULL, "mr", files.of_subject(name, "mr", ".json")] for name in registered] + [
            [subject, level, label, files.image(subject, level, number, label, ".json")]
            for subject, level, number, label in plan.saved_images()
        ]

    @cached_property
    def report(self) -> dict[str, Any]:
        plan = self._plan
        views = [(name, level) for name in plan.examples for level in plan.sampled_levels(name)]
        views += [(name, plan.whole_level(name)) for name in plan.denoised if name not in plan.scored][
            :_MOST_SCANS_SHOWN
        ]
        phantom = [(name, level) for name in plan.phantoms("test")[:1] for level in plan.config.phantoms.counts[:1]]
        return {
            "views": [self._view(*case) for case in views],
            "scans": [self._summary(*case) for case in [*((name, FULL) for name in plan.scans), *phantom]],
            "models": [[f"{m.label}{m.variant}, {m.level}", self._files.model_of(m)] for m in self.models],
            "tables": {name: f"{plan.results}/{name}.csv" for name, parts in self.tables.items() if parts},
            "sidecars": self._sidecars(),
        }

    @cached_property
    def derivative(self) -> list[list[Any]]:
        """Rows of subject, method, whether it is a series, and the image."""
        plan = self._plan
        return [
            [subject, label, level == FRAMES, self._files.image(subject, level, 1, label)]
            for subject in (plan.scans if plan.derivative else ())
            for level in plan.whole_levels(subject)
            if level in (FRAMES, plan.whole_level(subject))
            for label in plan.labels(subject, level)
        ]

    @cached_property
    def raw_dataset(self) -> list[dict[str, Any]]:
        """Each listmode scan's plain reconstruction, in frames if it has them, with its T1 as it was given."""
        plan = self._plan
        return [
            {
                "name": name,
                "pet": self._files.image(name, FRAMES if scan.frames else FULL, 1, "plain"),
                "t1": scan.mr,
                "files": scan.mr_fingerprint,
            }
            for name, scan in (plan.scans.items() if plan.config.raw_bids is not None else ())
            if scan.listmode
        ]
