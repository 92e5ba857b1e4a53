"""Probes that would end a container while it waits."""

import math
import re
from collections.abc import Iterator

from sidecar.manifests.choices import seconds
from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding
from sidecar.manifests.read.call import WAIT, Call, call_in
from sidecar.manifests.read.pod import PodTemplate, asks_ready

_SECONDS_TO_START = 10
_SECONDS_TO_WAIT = 600


def check(pod: PodTemplate, server: Call) -> Iterator[Finding]:
    if server.subcommand == "serve":
        yield from _check_sidecar(server.container)
    is_held = pod.gate == "exec" or "restarts" in server.options({})
    for waiter in filter(None, map(call_in, pod.spec["containers"] if is_held else ())):
        if waiter.subcommand != "serve":
            yield from _check_held_trainer(waiter, is_held_first=pod.gate == "exec")


def _check_sidecar(sidecar: Field) -> Iterator[Finding]:
    startup = sidecar["startupProbe"]
    needed = _SECONDS_TO_WAIT if asks_ready(startup) else _SECONDS_TO_START
    if startup and _budget(startup) < needed:
        problem = f"it may fail for {_budget(startup)} s, and the kubelet then restarts the sidecar"
        yield Finding(startup, problem, f"raise failureThreshold to allow at least {needed} s")
    if asks_ready(sidecar["livenessProbe"]) and not asks_ready(startup):
        problem = "/ready fails until the release, so the kubelet restarts the sidecar as it waits"
        yield Finding(sidecar["livenessProbe"], problem, "probe /healthz")


def _check_held_trainer(waiter: Call, is_held_first: bool) -> Iterator[Finding]:
    trainer, given = waiter.container, seconds(next(reversed(waiter.values("--timeout")), ""))
    timeout = _SECONDS_TO_WAIT if given is None else given or math.inf
    # Liveness is not probed until start-up has passed.
    probe = (is_held_first and trainer["startupProbe"]) or trainer["livenessProbe"]
    is_answered = waiter.values("--answer-probe") or WAIT in probe["exec"]["command"].texts()
    if probe and not is_answered and _budget(probe) < timeout:
        wait = "without limit" if math.isinf(timeout) else f"up to {timeout:g} s"
        problem = f"it may fail for {_budget(probe)} s, but Muster may hold the command {wait}"
        yield Finding(probe, problem, "raise its failureThreshold", fatal=False)


def _budget(probe: Field) -> int:
    """Seconds until a probe that keeps failing ends its container."""
    held = re.search(r"[?&]wait=([0-9]{1,6})", probe["httpGet"]["path"].text())
    held_for = min(int(held[1]), probe["timeoutSeconds"].number(1)) if held else 0
    period = max(probe["periodSeconds"].number(0) or 10, held_for)
    failures = probe["failureThreshold"].number(0) or 3
    return probe["initialDelaySeconds"].number(0) + period * failures
