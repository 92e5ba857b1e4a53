"""Probes that would end a container while it waits, or keep its pod nameless."""

import math
import re
from collections.abc import Iterator

from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding
from sidecar.manifests.group import Group
from sidecar.manifests.pod import DEFAULT_TIMEOUT, Gate, Pod, asks_ready

_SECONDS_TO_START = 10


def check(group: Group, pod: Pod, gate: Gate) -> Iterator[Finding]:
    if pod.server and pod.server.subcommand == "serve":
        yield from _check_sidecar(pod.server.container)
    if gate == "exec":
        trainer = pod.waiter.container if pod.waiter else pod.trainer
        yield from _check_waiting_trainer(trainer, pod.timeout or math.inf)
        if group.named_only_when_ready:
            yield from _check_becomes_ready(trainer, pod)
    elif gate != "none" and group.named_only_when_ready:
        yield Finding(
            pod.spec["initContainers"],
            f"the {gate} gate would deadlock: it keeps the pod from being Ready, "
            "and this kind's pods have DNS names only while Ready",
            "use --gate exec",
        )


def _check_sidecar(sidecar: Field) -> Iterator[Finding]:
    startup = sidecar["startupProbe"]
    needed = DEFAULT_TIMEOUT if asks_ready(startup) else _SECONDS_TO_START
    if startup and _budget(startup) < needed:
        yield Finding(
            startup,
            f"its budget is {_budget(startup)} s, after which the kubelet restarts the sidecar",
            f"raise failureThreshold to allow at least {needed} s",
        )
    if asks_ready(sidecar["livenessProbe"]) and not asks_ready(startup):
        problem = "/ready fails until the release, so the kubelet restarts the sidecar as it waits"
        yield Finding(sidecar["livenessProbe"], problem, "probe /healthz")


def _check_waiting_trainer(trainer: Field, timeout: float) -> Iterator[Finding]:
    # Liveness is not probed until start-up has passed.
    probe = trainer["startupProbe"] or trainer["livenessProbe"]
    if probe and _budget(probe) < timeout:
        wait = "without limit" if math.isinf(timeout) else f"up to {timeout:g} s"
        yield Finding(
            probe,
            f"its budget is {_budget(probe)} s, but under the exec gate the trainer waits {wait}",
            "give it a startupProbe that outlasts --timeout",
            fatal=False,
        )


def _check_becomes_ready(trainer: Field, pod: Pod) -> Iterator[Finding]:
    probes = [trainer["startupProbe"], trainer["readinessProbe"]]
    if pod.server and asks_ready(pod.server.container["readinessProbe"]):
        probes.append(pod.server.container["readinessProbe"])
    for probe in filter(None, probes):
        problem = "it cannot pass at the gate, and this kind's pods have DNS names only while Ready"
        yield Finding(probe, problem, "remove it")


def _budget(probe: Field) -> int:
    """Seconds until a probe that keeps failing ends its container."""
    held = re.search(r"[?&]wait=([0-9]{1,6})", probe["httpGet"]["path"].text())
    held_for = min(int(held[1]), probe["timeoutSeconds"].number(1)) if held else 0
    period = max(probe["periodSeconds"].number(0) or 10, held_for)
    failures = probe["failureThreshold"].number(0) or 3
    return probe["initialDelaySeconds"].number(0) + period * failures
