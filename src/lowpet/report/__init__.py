"""A study's one self-contained HTML page."""
