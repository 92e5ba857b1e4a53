"""Flags, variables and discovery in; checked settings out."""
