"""What stands between line integrals and counts: efficiencies, randoms, attenuation, scatter and decay."""
