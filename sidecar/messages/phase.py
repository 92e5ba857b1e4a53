"""The phases of a pod. `core/__init__.py` has the theory behind them."""

from enum import StrEnum


class Phase(StrEnum):
    WAITING = "waiting"
    RELEASED = "released"
    STOPPING = "stopping"
    FINISHED = "finished"
    GIVEN_UP = "given_up"
    GONE = "gone"
