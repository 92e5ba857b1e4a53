"""Runs the probes, feeds the core, and stores and publishes what it decides."""
