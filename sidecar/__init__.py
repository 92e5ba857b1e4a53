"""Muster: a start barrier for multi-pod jobs. This package offers no public Python API."""

__version__ = "0.3.0"
