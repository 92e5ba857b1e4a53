"""Muster as a process: its start-up, `serve` and `run`."""
