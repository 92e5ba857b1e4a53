"""An NNODES that is not the group's size, so the trainers wait for too many or too few."""

import re

from sidecar.core.messages import Flaw
from sidecar.probes.checks.facts import Place, Trainer


async def check(trainer: Trainer, place: Place) -> Flaw | None:
    settings, (variable, value) = place.settings, trainer.setting("NNODES")
    found = re.fullmatch(r"([0-9]{1,9})(?::([0-9]{1,9}))?", value)
    if not found or settings.solo or settings.peer_check != "sidecar":
        return None
    if int(found[1]) <= settings.size <= int(found[2] or found[1]):
        return None
    # A group of several roles, such as a driver and its workers, may count only one of them.
    first, last = (re.sub("[0-9]", "", settings.roster[end].host) for end in (0, -1))
    if int(found[1]) < settings.size and first != last:
        return None
    what = f"{variable} is {value} in a group of {settings.size}"
    return Flaw("nnodes", what, "correct it, or unset it and Muster sets it")
