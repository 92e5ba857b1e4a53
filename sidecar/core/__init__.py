"""Observations and the time in, verdicts and diagnosis out. No sockets, clock or framework."""
