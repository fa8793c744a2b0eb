"""Where a study keeps each file. Names in braces are Snakemake's wildcards."""

from typing import Any

from lowpet.study.plan import FULL, REFERENCE, ModelName, Plan

VARIED_BATCH = 6  # scans in one job, which reads the head once
VARIED_NAMES = "pet", "truth", "mr", "regions"


class Files:
    def __init__(self, plan: Plan) -> None:
        self._plan, out, shared = plan, plan.results, plan.shared
        self.counts = plan.counts_file
        self.subject = shared + "/subjects/{subject}/"
        self.varied = shared + "/varied/{subject}/{batch}/{place}/{name}.nii.gz"
        self.shared_image = shared + "/images/{subject}/{level}/{realisation}/{label}"
        self.own_image = out + "/images/{subject}/{level}/{realisation}/{label}"
        self.model = out + "/models/{level}/{label}{variant}.safetensors"
        self.scores = out + "/scores/{subject}/{level}.csv"
        self.iterate_scores = out + "/scores/{subject}/{level}/{label}.csv"
        self.trial = out + "/trials/{level}/{label}.csv"
        self.probe = out + "/probes/{level}/{label}.csv"
        self.figure = out + "/figures/{subject}/{level}.png"
        self.logs = out + "/logs/"
        self._given_models = {entry.model for entry in plan.compared.values()}

    def image(self, subject: str, level: str, realisation: int | str, label: str, suffix: str = ".nii.gz") -> str:
        pattern = self.own_image if label in self._plan.compared else self.shared_image
        return pattern.format(subject=subject, level=level, realisation=realisation, label=label) + suffix

    def counts_of(self, subject: str, level: str, realisation: int | str) -> str:
        return self.counts.format(subject=subject, level=level, realisation=realisation)

    def model_of(self, name: ModelName) -> str:
        return self.model.format(**name._asdict())

    def of_subject(self, subject: str, name: str, suffix: str = ".nii.gz") -> str:
        return self.subject.format(subject=subject) + name + suffix

    def mr(self, subject: str) -> str | None:
        return self.of_subject(subject, "mr") if self._plan.has_mr(subject) else None

    def reference(self, subject: str, kind: str) -> str:
        if kind == "truth":
            return self.of_subject(subject, "truth")
        return self.image(subject, FULL if kind == "whole-scan" else REFERENCE, 1, "plain")

    def varied_scan(self, subject: str, number: int) -> dict[str, str]:
        batch, place = (n + 1 for n in divmod(number - 1, VARIED_BATCH))
        return {name: self.varied.format(subject=subject, batch=batch, place=place, name=name) for name in VARIED_NAMES}

    def named_in(self, value: Any) -> list[str]:
        """Every file of the study that some settings name, however deep."""
        if isinstance(value, dict | list):
            parts = value.values() if isinstance(value, dict) else value
            return sorted({path for part in parts for path in self.named_in(part)})
        folders = self._plan.results + "/", self._plan.shared + "/"
        return [value] if isinstance(value, str) and (value.startswith(folders) or value in self._given_models) else []
