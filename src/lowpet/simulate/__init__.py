"""Phantoms and their simulated scans."""

FULL_COUNTS = 300e6  # prompts in a full-count scan: about 20 minutes after 370 MBq
