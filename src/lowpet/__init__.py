"""lowpet: from PET listmode data to denoised, quantitative images."""

lazy from lowpet.acquisition.model import AcquisitionModel
lazy from lowpet.image.image import Image
lazy from lowpet.projectors.sinogram.projector import Projector
lazy from lowpet.runtime.errors import InputError
lazy from lowpet.scanner.grid import Grid
lazy from lowpet.scanner.rings import MMR, Scanner

__version__ = "0.2.0"
__all__ = ["MMR", "AcquisitionModel", "Grid", "Image", "InputError", "Projector", "Scanner"]
