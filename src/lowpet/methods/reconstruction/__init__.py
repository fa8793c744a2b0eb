"""Methods that make an image from counts."""
