"""lowpet: from PET listmode data to denoised, quantitative images."""

lazy from lowpet.errors import InputError
lazy from lowpet.image.volume import Volume
lazy from lowpet.physics.grid import Grid
lazy from lowpet.physics.model import AcquisitionModel
lazy from lowpet.physics.projector import Projector
lazy from lowpet.physics.scanner import MMR, Scanner

__version__ = "0.2.0"
__all__ = ["MMR", "AcquisitionModel", "Grid", "InputError", "Projector", "Scanner", "Volume"]
