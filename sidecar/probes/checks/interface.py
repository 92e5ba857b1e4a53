"""A *_SOCKET_IFNAME that matches no interface. NCCL matches prefixes; the others, whole names."""

import socket

from sidecar.core.messages import Flaw
from sidecar.probes.checks.facts import Place, Trainer
from sidecar.text import plain


async def check(trainer: Trainer, place: Place) -> Flaw | None:
    for variable, value in sorted(trainer.variables.items()):
        if variable.endswith("_SOCKET_IFNAME") and value.strip():
            names = [name for _, name in socket.if_nameindex()]
            if not any(matches(variable, value.strip(), name) for name in names):
                what = f"{plain(variable, 40)}={plain(value, 40)} matches no interface"
                return Flaw("interface", what, f"the pod has {plain(', '.join(names), 60)}")
    return None


def matches(variable: str, value: str, name: str) -> bool:
    is_exact = variable.startswith(("GLOO_", "TP_")) or value.lstrip("^").startswith("=")
    wanted = [entry.strip().partition(":")[0] for entry in value.lstrip("^=").split(",")]
    is_listed = name in wanted if is_exact else name.startswith(tuple(filter(None, wanted)))
    return is_listed != value.startswith("^")
