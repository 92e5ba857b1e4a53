"""The loops that run the probes and hand what they find to the core."""
