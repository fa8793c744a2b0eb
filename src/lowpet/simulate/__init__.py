"""Phantoms and their simulated scans."""

from typing import Literal

UptakePattern = Literal["fdg", "amyloid"]
BLUR_MM = 4.5  # FWHM of the simulated scanner's point spread function
FULL_COUNTS = 300e6  # prompts in a full-count scan: about 20 minutes after 370 MBq
