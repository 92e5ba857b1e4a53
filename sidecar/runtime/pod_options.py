"""From settings to what the core needs to know of them."""

from sidecar.config.settings import Settings
from sidecar.messages.observation import identify
from sidecar.messages.pod_options import PodOptions
from sidecar.neighbours import watched_by


def options_for(settings: Settings) -> PodOptions:
    rank, size = settings.rank, settings.size
    if settings.solo:
        watched = []
    elif settings.peer_check == "sidecar":
        watched = watched_by(rank, size)
    else:  # This pod's own port opens only after its release, so it is not watched.
        watched = [peer for peer in range(size) if peer != rank or settings.peer_check == "dns"]
    is_strict = settings.preflight == "strict"
    return PodOptions(
        identity=identify(settings.roster, rank, settings.run_id, settings.pod.dns.namespace),
        watched=watched,
        master_port=settings.master_port,
        node=settings.pod.node,
        bare_peers=settings.peer_check != "sidecar",
        leader_first=settings.leader_first,
        needs_waiter=settings.needs_waiter,
        needs_connection=settings.needs_command or (is_strict and settings.needs_waiter),
        may_finish=settings.may_finish,
        requirements=[requirement.label for requirement in settings.requirements],
        restarts=settings.restarts,
        fatal_exit_codes=settings.fatal_exit_codes,
        diagnose=settings.diagnose,
        stall_after=settings.stall_after,
        has_progress_file=bool(settings.progress_file),
        restarts_on_stall=settings.on_stall == "restart",
        has_kubelet=settings.pod.in_kubernetes,
        stop_grace=settings.stop_grace,
        checks=[f"--check {line}" for line in settings.checks]
        + [f"--agree {line}" for line in settings.agree],
        preflight=settings.preflight != "off",
        strict=is_strict,
        expected_ports=settings.expected_ports,
    )
