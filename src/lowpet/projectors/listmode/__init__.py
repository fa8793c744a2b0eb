"""The projector for lists of events."""
