"""Architectures. Each maps (batch, channels, *space) to (batch, outputs, *space)."""
