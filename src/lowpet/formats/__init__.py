"""Scanners' and other programs' files, to plain objects and back."""
