"""`make bench`: Muster beside the alternatives, in one run. docs/performance.md has the method."""
