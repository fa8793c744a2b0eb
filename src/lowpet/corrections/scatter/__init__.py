"""Scatter: its simulation, and the estimate that a scan keeps."""
