"""Something already listens on the port that the leader's trainer is about to open."""

from sidecar.core.messages import Flaw
from sidecar.probes import network
from sidecar.probes.checks.facts import Place, Trainer


async def check(trainer: Trainer, place: Place) -> Flaw | None:
    settings, (_, given) = place.settings, trainer.setting("MASTER_PORT")
    port = int(given) if given.isdecimal() and len(given) <= 5 else settings.master_port
    if settings.rank or settings.solo or not port or port > 65535 or not network.is_taken(port):
        return None
    hint = "stop what holds it, or use --master-port auto"
    return Flaw("master_port", f"the master port {port} is taken", hint)
