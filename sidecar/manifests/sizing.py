"""CPU and memory for the containers that Muster adds. The chart's _containers.tpl agrees."""

import re
from fractions import Fraction

from sidecar.manifests.field import Field

WAITER = {"cpu": "100m", "memory": "32Mi"}

_UNITS: dict[str, Fraction] = {
    "": Fraction(1),
    **{unit: Fraction(1, 1000**power) for power, unit in enumerate("mun", 1)},
    **{unit: Fraction(1000**power) for power, unit in enumerate("kMGTPE", 1)},
    **{f"{unit}i": Fraction(1024**power) for power, unit in enumerate("KMGTPE", 1)},
}


def sidecar(watched: int) -> dict[str, str]:
    """`watched` is the group's size in a template that makes the leader, and 0 in any other."""
    millicores = min(250 + 50 * (watched // 128), 1000)  # it has one thread
    return {"cpu": f"{millicores}m", "memory": f"{96 + watched // 8}Mi"}


def amount(quantity: Field) -> Fraction:
    """Zero if absent."""
    return parse(str(quantity.value if quantity else 0), quantity)


def parse(text: str, where: Field) -> Fraction:
    found = re.fullmatch(r"\+?([0-9]{0,20}\.?[0-9]{1,20}(?:[eE][-+]?[0-9]{1,2})?)(\w*)", text)
    if not found or found[2] not in _UNITS:
        raise where.error("is not a quantity; write one such as 250m or 96Mi")
    return Fraction(found[1]) * _UNITS[found[2]]
