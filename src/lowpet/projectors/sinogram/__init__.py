"""The projector for the sinograms of a cylindrical scanner."""
