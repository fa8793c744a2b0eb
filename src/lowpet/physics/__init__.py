"""The scanner and what it measures: geometry, projection and every correction."""
