"""Whole groups on a virtual clock: the real core, loops and driver, in a world that we make up."""
