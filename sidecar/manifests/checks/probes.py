"""Probes that would end a container while it waits."""

import math
import re
from collections.abc import Iterator

from sidecar.manifests.choices import seconds
from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding
from sidecar.manifests.read.call import Call
from sidecar.manifests.read.pod import PodTemplate, asks_ready

_SECONDS_TO_START = 10
_SECONDS_TO_WAIT = 600


def check(pod: PodTemplate, server: Call) -> Iterator[Finding]:
    if server.subcommand == "serve":
        yield from _check_sidecar(server.container)
    if pod.gate == "exec" and (waiter := pod.waiter):
        given = seconds(next(reversed(waiter.values("--timeout")), ""))
        timeout = _SECONDS_TO_WAIT if given is None else given or math.inf
        for trainer in dict.fromkeys([waiter.container, *pod.trainers]):
            yield from _check_waiting_trainer(trainer, timeout)


def _check_sidecar(sidecar: Field) -> Iterator[Finding]:
    startup = sidecar["startupProbe"]
    needed = _SECONDS_TO_WAIT if asks_ready(startup) else _SECONDS_TO_START
    if startup and _budget(startup) < needed:
        yield Finding(
            startup,
            f"it may fail for {_budget(startup)} s, after which the kubelet restarts the sidecar",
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
            f"it may fail for {_budget(probe)} s, but under the exec gate the trainer waits {wait}",
            "give it a startupProbe that outlasts --timeout",
            fatal=False,
        )


def _budget(probe: Field) -> int:
    """Seconds until a probe that keeps failing ends its container."""
    held = re.search(r"[?&]wait=([0-9]{1,6})", probe["httpGet"]["path"].text())
    held_for = min(int(held[1]), probe["timeoutSeconds"].number(1)) if held else 0
    period = max(probe["periodSeconds"].number(0) or 10, held_for)
    failures = probe["failureThreshold"].number(0) or 3
    return probe["initialDelaySeconds"].number(0) + period * failures
