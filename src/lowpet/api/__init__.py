"""The functions that users, commands and rule scripts call."""
