"""From a measured scan's listmode data to counts and their model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lowpet.acquisition.data import Acquisition
from lowpet.acquisition.draw import Draw
from lowpet.acquisition.listmode import Counted, Listmode
from lowpet.corrections.attenuation import MuMap
from lowpet.corrections.calibration import counts_per_activity, decay_correction
from lowpet.corrections.norm import Norm
from lowpet.corrections.suv import suv_per_bq_per_ml
from lowpet.image.image import Image
from lowpet.recon.extent import find_extent
from lowpet.recon.motion import centre_of_mass_trace, motion_facts
from lowpet.recon.mu_check.maps import ScanMaps
from lowpet.recon.scatter_loop import with_scatter
from lowpet.runtime.errors import InputError
from lowpet.runtime.warnings import recording, warn, with_warnings
from lowpet.scanner.frame import Frame
from lowpet.scanner.geometry import Geometry
from lowpet.scanner.rings import MMR_VOXEL_MM

Follow = Callable[[Acquisition], np.ndarray]
_MOST_VOXELS_ACROSS = 600
_HARDWARE = "table and coils"


@dataclass(frozen=True, eq=False)
class MeasuredScan:
    """A scan with its corrections and its grid. Every correction that the inputs allow is made."""

    listmode: Listmode
    maps: ScanMaps | None
    geometry: Geometry
    tails: np.ndarray  # (views, radial bins): the rays that miss the object
    scatter: bool = True
    calibration: float = 1.0  # a site's own factor, which multiplies the image
    warnings: tuple[str, ...] = ()  # that opening it gave

    @classmethod
    def prepare(
        cls,
        listmode: Listmode,
        norm: Norm | None = None,
        mu_maps: list[Image] | None = None,
        *,
        voxel_mm: float = MMR_VOXEL_MM,
        scatter: bool = True,
        calibration: float = 1.0,
        trust_mu: bool = False,
    ) -> MeasuredScan:
        """`mu_maps` are in 1/cm and patient coordinates, and add up.

        They are checked against the counts: a head's map that has moved is realigned, and any other that does not
        fit is refused. With `trust_mu` they are used as they lie.
        """
        for name, value in {"voxel size": voxel_mm, "calibration factor": calibration}.items():
            if not 0 < value < np.inf:
                raise InputError(f"the {name} is {value}; it must be a positive number")
        listmode = listmode.with_norm(norm) if norm else listmode
        scanner, to_ras = listmode.scanner, listmode.to_ras
        maps = ScanMaps.checked(listmode, mu_maps, trust_mu) if mu_maps else None
        extent = find_extent(listmode, maps.mu if maps else None)
        geometry = Geometry.around(scanner, extent.points_mm, voxel_mm, to_ras)
        if (across := geometry.grid.shape[0]) > _MOST_VOXELS_ACROSS:
            raise InputError(
                f"voxels of {voxel_mm:g} mm need a grid {across} wide, and the limit is {_MOST_VOXELS_ACROSS}; "
                "choose larger voxels"
            )
        scan = cls(listmode, maps, geometry, extent.tails, scatter, calibration)
        if not scan.quantitative:
            warn(f"not corrected for {', '.join(scan.uncorrected)}; the image is in arbitrary units, not Bq/mL")
        elif scan.uncorrected:
            warn(f"not corrected for {_HARDWARE}, which no mu-map shows; if there were any, the image reads low")
        return scan

    @property
    def mu(self) -> MuMap | None:
        """The sum of the mu-maps, where the whole scan has the patient."""
        return self.maps.mu if self.maps else None

    @property
    def uncorrected(self) -> list[str]:
        tracer, lacks = self.listmode.tracer, self.listmode.lacks
        made = {
            "normalisation": True,
            "calibration": self.listmode.detection.bq_s_per_count is not None,
            "randoms": True,
            "attenuation": self.mu is not None,
            _HARDWARE: self.maps is None or self.maps.has_hardware,
            "scatter": self.mu is not None and self.scatter,
            "decay": tracer.half_life_s is not None,
            "branching": tracer.branching is not None,
        }
        return [name for name, done in made.items() if not done or name in lacks]

    @property
    def quantitative(self) -> bool:
        """Whether the image is in Bq/mL. Not every scan has a table or coils, so it is without their map too."""
        return set(self.uncorrected) <= {_HARDWARE}

    @property
    def suv_factor(self) -> float | None:
        return suv_per_bq_per_ml(self.listmode.tracer) if self.quantitative else None

    def acquire(
        self,
        frame: Frame | None = None,
        draw: Draw | None = None,
        follow: Follow | None = None,
        *,
        start_s: float | None = None,
        stop_s: float | None = None,
    ) -> Acquisition:
        """The counts of a frame or time window, or a sample of them, with randoms, dead time, decay and scatter.

        `follow` is shown the counts without attenuation, and returns the transform that takes the patient from
        where the mu-map has them to where they are in this frame. Maps of hardware stay.
        """
        with recording() as warnings:
            data = next(self.samples(frame or self.listmode.frame(start_s, stop_s), [draw], follow))
        return replace(data, facts=with_warnings(data.facts, warnings))

    def samples(
        self, frame: Frame, draws: Sequence[Draw | None], follow: Follow | None = None
    ) -> Iterator[Acquisition]:
        """`acquire` for each draw. An mMR file is read once for them all."""
        for counted, draw in zip(self.listmode.counted(frame, self.geometry, draws), draws, strict=True):
            with recording() as warnings:
                data = self._corrected(counted, frame, draw, follow)
            yield replace(data, facts=with_warnings(data.facts, [*self.warnings, *warnings]))

    def _corrected(self, counted: Counted, frame: Frame, draw: Draw | None, follow: Follow | None) -> Acquisition:
        listmode, geometry = self.listmode, self.geometry
        fraction, bq_s_per_count = 1.0 if draw is None else draw.fraction, listmode.detection.bq_s_per_count
        scale = fraction * counts_per_activity(listmode.tracer, frame, bq_s_per_count) / self.calibration
        found, dead_time = counted.tally, counted.dead_time_factor

        facts = self._facts(frame) | {
            "Uncorrected": self.uncorrected + (["dead time"] if dead_time is None else []),
            "SampledFraction": fraction,
            "DeadTimeCorrectionFactor": [dead_time or 1.0],
            "Prompts": [found.prompts],
            "Delayeds": [found.delayeds],
            "CountRates": found.count_rates(frame, fraction),
            "PromptRate": [found.prompts / (fraction * frame.duration_s)],
            "RandomRate": [found.delayeds / (fraction * frame.duration_s)],
        }
        facts |= motion_facts(centre_of_mass_trace(found.moments, geometry.to_ras), warns=follow is None)
        acquisition = replace(counted.acquisition, scale=scale, facts=facts)
        movement = None if follow is None else follow(acquisition)
        if self.maps:
            placed = self.maps.in_frame(frame, movement)
            acquisition = replace(acquisition, mu=placed.mu, facts=facts | placed.facts)
        return acquisition if "scatter" in self.uncorrected else with_scatter(acquisition, found, self.tails)

    def _facts(self, frame: Frame) -> dict[str, Any]:
        tracer = self.listmode.tracer
        facts = {
            "Units": "Bq/mL" if self.quantitative else "arbitrary",
            "ManufacturersModelName": self.listmode.scanner.name,
            "TimingResolution": self.listmode.timing_ps,
            "PatientPosition": self.listmode.orientation,
            "TracerRadionuclide": tracer.radionuclide,
            "RadionuclideHalfLife": tracer.half_life_s,
            "InjectedRadioactivity": tracer.injected_bq,
            "InjectedRadioactivityUnits": tracer.injected_bq and "Bq",
            "InjectionStart": tracer.injected_at_s,
            "DoseAtScanStart": tracer.dose_at_start_bq,
            "SUVFactor": self.suv_factor,
            "ScanStart": 0,
            "FrameTimesStart": [frame.start_ms / 1000],
            "FrameDuration": [frame.duration_s],
            "ImageDecayCorrected": tracer.half_life_s is not None,
            "ImageDecayCorrectionTime": 0,
            "DecayCorrectionFactor": [decay_correction(tracer, frame)],
            "AttenuationCorrection": "none" if self.mu is None else "mu-map",
            "SiteCalibrationFactor": self.calibration,
        }
        return {key: value for key, value in facts.items() if value is not None}
