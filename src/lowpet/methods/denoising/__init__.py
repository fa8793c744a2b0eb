"""Methods that make an image from images."""
