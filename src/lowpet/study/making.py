"""What the jobs that make images and models are given."""

from typing import Any

from lowpet.methods._reconstruction import Reconstruction
from lowpet.study.entries import HALVES, VARIED
from lowpet.study.files import Files
from lowpet.study.plan import FRAMES, NO_MR, Plan


class Making:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._files = plan, Files(plan)

    def scan(self, subject: str) -> dict[str, Any]:
        """The arguments of `open_scan`, and a fingerprint of the files that they name."""
        scan, measured = self._plan.scans[subject], self._plan.config.measured
        row = "listmode", "norm", "mu", "orientation", "nuclide", "dose_mbq", "injected_s", "weight_kg"
        options = scan.model_dump(include=set(row))
        options |= measured.model_dump(include={"voxel_mm", "scatter", "trust_mu", "calibration_factor"})
        return {"files": scan.files_fingerprint, "options": options}

    def histogram(self, subject: str, level: str) -> dict[str, Any]:
        scan = self._plan.scans[subject]
        return self.scan(subject) | {"window_s": [scan.start_s, scan.stop_s], "draw": self._plan.draw(subject, level)}

    def method(self, label: str) -> dict[str, Any]:
        """Its settings, and a fingerprint of any model that it comes with."""
        return {"method": self._plan.entries[label].spec, "model_file": self._plan.model_fingerprints[label]}

    def inputs(self, subject: str, level: str, realisation: int | str, label: str) -> dict[str, Any]:
        """The files from which a method makes one image. Frames are read from the listmode itself."""
        plan, files, method = self._plan, self._files, self._plan.methods[label]
        found: dict[str, Any] = {}
        if not isinstance(method, Reconstruction):
            found["pets"] = [files.image(subject, level, realisation, name) for name in method.reconstructions]
        elif level != FRAMES:
            found["counts"] = files.counts_of(subject, level, realisation)
        if plan.uses_mr(subject, label):
            found["mr"] = files.mr(subject)
        if plan.learns(label):
            found["model"] = files.model_of(plan.model(subject, level, label))
        elif plan.entries[label].model:
            found["model"] = plan.entries[label].model
        return found

    def examples(self, level: str, label: str, variant: str) -> dict[str, list[dict[str, Any]]]:
        """By split: each realisation of each subject that a model learns from."""
        method = self._plan.methods[label]
        with_mr = method.mr != "unused" and variant != NO_MR
        return {
            split: [example for subject, n in scans for example in self._examples_of(subject, level, n, label, with_mr)]
            for split, scans in self._plan.training_scans(label, level, with_mr and method.mr != "either").items()
        }

    def _examples_of(self, subject: str, level: str, number: int, label: str, with_mr: bool) -> list[dict[str, Any]]:
        """One example or, if the halves of its counts are each other's target, two."""
        files, method, kind = self._files, self._plan.methods[label], self._plan.target(subject, label)
        names, own = method.reconstructions, {name: files.of_subject(subject, name) for name in ("mr", "regions")}
        if level == VARIED:
            own = files.varied_scan(subject, number)
            pairs = [([own["pet"]] * len(names), own["truth"])]
        elif kind != "split":
            pairs = [([files.image(subject, level, number, name) for name in names], files.reference(subject, kind))]
        elif method.splits_counts:
            pairs = [([], own["regions"])]  # it needs no target but the grid
        else:
            halves = [[files.image(subject, level + half, number, name) for name in names] for half in HALVES]
            pairs = [(halves[0], halves[1][-1]), (halves[1], halves[0][-1])]
        common = {
            "subject": subject,
            "regions": own["regions"],
            "split": kind == "split",
            "mr": own["mr"] if with_mr and self._plan.has_mr(subject) else None,
        }
        if method.learns_from_counts or kind == "split":
            common["counts"] = files.counts_of(subject, level, number)
        return [common | {"pets": pets, "target": target} for pets, target in pairs]
