"""From counts to images."""
