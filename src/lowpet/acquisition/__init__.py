"""Counts with their model, the listmode that they come from, and samples of them."""
