"""lowpet: from PET listmode data to denoised, quantitative images."""

lazy from lowpet.acquisition.data import Acquisition
lazy from lowpet.acquisition.model import AcquisitionModel
lazy from lowpet.api.denoising import denoise, denoise_with_uncertainty, register
lazy from lowpet.api.reconstruction import reconstruct
lazy from lowpet.api.scans import open_scan
lazy from lowpet.corrections.units import quantified
lazy from lowpet.formats.images import read_image
lazy from lowpet.formats.listmode import ListmodeReader
lazy from lowpet.image.image import Image
lazy from lowpet.methods._denoiser import Denoiser
lazy from lowpet.methods._filter import Filter
lazy from lowpet.methods._network import Network
lazy from lowpet.methods._reconstruction import Iterative, Reconstruction
lazy from lowpet.methods._tuned import Strength
lazy from lowpet.methods.reconstruction.mapem import MapEm
lazy from lowpet.projectors.sinogram.projector import Projector
lazy from lowpet.recon.frames import sum_frames
lazy from lowpet.recon.measured import MeasuredScan
lazy from lowpet.recon.priors import Prior
lazy from lowpet.runtime.errors import InputError
lazy from lowpet.scanner.grid import Grid
lazy from lowpet.scanner.rings import MMR, Scanner

__version__ = "0.2.0"
__all__ = [
    "MMR",
    "Acquisition",
    "AcquisitionModel",
    "Denoiser",
    "Filter",
    "Grid",
    "Image",
    "InputError",
    "Iterative",
    "ListmodeReader",
    "MapEm",
    "MeasuredScan",
    "Network",
    "Prior",
    "Projector",
    "Reconstruction",
    "Scanner",
    "Strength",
    "denoise",
    "denoise_with_uncertainty",
    "open_scan",
    "quantified",
    "read_image",
    "reconstruct",
    "register",
    "sum_frames",
]
