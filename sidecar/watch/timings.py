"""How long lookups and connections took, for the metrics to read."""

from bisect import bisect_left

BOUNDS = (0.002, 0.01, 0.05, 0.25, 1.0, 5.0)


class Timings:
    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS) + 1)  # per bound, not cumulative; the last is beyond all
        self.seconds = 0.0
        self.failures = 0

    def record(self, seconds: float, succeeded: bool) -> None:
        self.counts[bisect_left(BOUNDS, seconds)] += 1
        self.seconds += seconds
        self.failures += not succeeded
