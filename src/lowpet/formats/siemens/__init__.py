"""The Biograph mMR's raw data."""
