"""Which files make up an image, told by their endings."""

from pathlib import Path

from lowpet.runtime.errors import InputError

NIFTI = (".nii.gz", ".nii")
# The endings in one row are parts of one image.
_PARTS = (
    (".hdr", ".img", ".mat", ".hdr.gz", ".img.gz"),  # a NIfTI pair, or Analyze with SPM's position
    (".par", ".rec"),  # Philips
    (".head", ".brik", ".brik.gz"),  # AFNI
)
_SINGLE = (*NIFTI, ".nii.bz2", ".nii.zst", ".mgz", ".mgh", ".mnc", ".mnc.gz", ".v")
_ENDINGS = (*_SINGLE, *(each for row in _PARTS for each in row))


def ending(path: Path) -> str | None:
    """The ending, in small letters, if it is that of an image file."""
    return next((each for each in _ENDINGS if path.name.lower().endswith(each)), None)


def beside(image: Path, suffix: str) -> Path:
    """The file of the same stem as an image file."""
    if (own := ending(image)) is None:
        raise InputError(f"{image}: a NIfTI image's name must end in .nii.gz or .nii")
    return image.with_name(image.name[: -len(own)] + suffix)


def parts(image: Path) -> list[Path]:
    """This file, and the others that hold the same image's header or voxels."""
    row = next((row for row in _PARTS if ending(image) in row), ())
    spellings = [each for part in row for each in (part, part.upper(), part.upper().replace(".GZ", ".gz"))]
    others = [beside(image, each) for each in spellings]
    return list(dict.fromkeys([image, *filter(Path.is_file, others)]))


def output_files(image: Path) -> list[Path]:
    """What `write_image` writes: the image, which must be NIfTI, and its sidecar."""
    if ending(image) not in NIFTI:
        raise InputError(f"{image}: images are written as NIfTI, so the name must end in .nii.gz or .nii")
    return [image, beside(image, ".json")]
