"""Checking mu-maps against the emission data. `verdict.check_maps` is the entry."""
