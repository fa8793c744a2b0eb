"""BIDS: finding images in a dataset, and writing ours as a raw dataset or a derivative."""

from lowpet.formats.bids.dataset import PetRecord, find_t1, list_pet_images
from lowpet.formats.bids.derivative import write_derivative
from lowpet.formats.bids.layout import is_replaceable, label, stem, subject_folder
from lowpet.formats.bids.raw import RawImage, checked_fields, write_raw_dataset

__all__ = [
    "PetRecord",
    "RawImage",
    "checked_fields",
    "find_t1",
    "is_replaceable",
    "label",
    "list_pet_images",
    "stem",
    "subject_folder",
    "write_derivative",
    "write_raw_dataset",
]
