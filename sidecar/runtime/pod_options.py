"""From settings to what the core needs to know of them."""

from dataclasses import fields

from sidecar.config.settings import Settings
from sidecar.messages.observation import identify
from sidecar.messages.pod_options import PodOptions
from sidecar.neighbours import watched_by


def options_for(settings: Settings, is_muster_run: bool) -> PodOptions:
    """An option is the setting of the same name, unless it is worked out here."""
    rank, size = settings.rank, settings.size
    if settings.solo:
        watched = []
    elif settings.peer_check == "sidecar":
        watched = watched_by(rank, size)
    else:  # This pod's own port opens only after its release, so it is not watched.
        watched = [peer for peer in range(size) if peer != rank or settings.peer_check == "dns"]
    strict, names = settings.preflight == "strict", {each.name for each in fields(PodOptions)}
    needs_connection = settings.needs_command or (strict and settings.needs_waiter)
    checks = [f"--check {line}" for line in settings.checks]
    has_kubelet = settings.pod.in_kubernetes
    options = {name: value for name, value in vars(settings).items() if name in names}
    options |= {
        "identity": identify(settings.roster, rank, settings.run_id, settings.pod.dns.namespace),
        "watched": watched,
        "node": settings.pod.node,
        "bare_peers": settings.peer_check != "sidecar",
        "needs_connection": needs_connection or is_muster_run,
        "requirements": [requirement.label for requirement in settings.requirements],
        "restarts_on_stall": settings.on_stall == "restart",
        "has_kubelet": has_kubelet,
        "always_supervises": settings.restarts is not None or settings.has_diagnose,
        "kills_when_cancelled": is_muster_run and settings.has_stop_grace and not has_kubelet,
        "checks": checks + [f"--agree {line}" for line in settings.agree],
        "preflight": settings.preflight != "off",
        "strict": strict,
    }
    return PodOptions(**options)
