"""Amounts of CPU and memory, as Kubernetes spells them."""

import math
import re
from fractions import Fraction

from sidecar.manifests.field import Field

NOT_ONE = "is not a quantity; write one such as 250m or 96Mi"
MI = Fraction(1 << 20)

_UNITS: dict[str, Fraction] = {
    "": Fraction(1),
    **{unit: Fraction(1, 1000**power) for power, unit in enumerate("mun", 1)},
    **{unit: Fraction(1000**power) for power, unit in enumerate("kMGTPE", 1)},
    **{f"{unit}i": Fraction(1024**power) for power, unit in enumerate("KMGTPE", 1)},
}


def amount(quantity: Field) -> Fraction:
    """Zero if absent."""
    found = parse(str(quantity.value)) if quantity else Fraction(0)
    if found is None:
        raise quantity.error(NOT_ONE)
    return found


def parse(text: str) -> Fraction | None:
    found = re.fullmatch(r"\+?([0-9]{0,20}\.?[0-9]{1,20}(?:[eE][-+]?[0-9]{1,2})?)(\w*)", text)
    return Fraction(found[1]) * _UNITS[found[2]] if found and found[2] in _UNITS else None


def spell(resource: str, value: Fraction) -> str:
    if resource == "cpu":
        return f"{math.ceil(value * 1000)}m"
    return f"{value // MI}Mi" if value % MI == 0 else str(math.ceil(value))
