"""The containers and volume that Muster adds. The chart's _containers.tpl makes the same."""

from copy import deepcopy
from typing import Any

from sidecar.config.options import OPTIONS, SHARED
from sidecar.manifests.choices import Choices
from sidecar.manifests.read import downward
from sidecar.manifests.read.group import Group, ReplicaRole
from sidecar.manifests.read.pod import SIDECAR, STATE_DIR, WAIT, WAITER, Gate, PodTemplate

STATE, RUNTIME = "muster-state", "muster-runtime"
MOUNT_PATHS = {STATE: STATE_DIR, RUNTIME: "/run/muster-runtime"}

_ORDINARY_WAIT = 30  # seconds that are no cause for a Warning
_LONGEST_GRACE = 99_999  # the most that --stop-grace takes
A_YEAR_OF_PROBES = 365 * 24 * 3600
_NOBODY = 65532
_HARDENING = {
    "readOnlyRootFilesystem": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
}


def volumes(has_runtime: bool) -> list[dict[str, Any]]:
    """Muster's Python is on disk, so that it counts against no memory limit."""
    state = {"name": STATE, "emptyDir": {"medium": "Memory", "sizeLimit": "16Mi"}}
    return [state, {"name": RUNTIME, "emptyDir": {}}] if has_runtime else [state]


def mounts(has_runtime: bool, **fields: bool) -> list[dict[str, Any]]:
    names = (each["name"] for each in volumes(has_runtime))
    return [{"name": name, "mountPath": MOUNT_PATHS[name], **fields} for name in names]


def sidecar(group: Group, image: str, port: int, has_runtime: bool) -> dict[str, Any]:
    # A native sidecar gets SIGTERM only after the trainer exits, but its hook runs at once.
    hooks = {"preStop": {"exec": {"command": ["touch", f"{STATE_DIR}/leaving"]}}}
    if has_runtime:  # The kubelet starts the next container only after this hook.
        hooks["postStart"] = {"exec": {"command": ["/opt/muster/provide"]}}
    return {
        "name": SIDECAR,
        "image": image,
        "restartPolicy": "Always",
        "args": ["serve"],
        "ports": [{"name": SIDECAR, "containerPort": port}],
        "lifecycle": hooks,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [*mounts(has_runtime), *group.sidecar_mounts],
    }


def probes(gate: Gate, port: int) -> dict[str, Any]:
    if gate == "none":
        return {}
    # The other gates start their waiter at once, so its deadline covers a broken sidecar too.
    if gate == "probe":
        return {
            "startupProbe": {
                # A held request is answered at the release, not at the kubelet's next tick.
                "httpGet": {"path": "/ready?wait=5", "port": port},
                "periodSeconds": 1,
                "timeoutSeconds": 8,
                "failureThreshold": A_YEAR_OF_PROBES,
            }
        }
    # The text of a probe's warning becomes an Event. A liveness probe that is never given up on has
    # no other effect. The sidecar holds each request, and relies on this delay and period.
    return {
        "livenessProbe": {
            "httpGet": {"path": "/v1/events", "port": port},
            "initialDelaySeconds": 10,
            "periodSeconds": 5,
            "timeoutSeconds": 30,
            "failureThreshold": A_YEAR_OF_PROBES,
        }
    }


def sidecar_env(group: Group, role: ReplicaRole, gate: Gate) -> list[dict[str, Any]]:
    fixed = {"MUSTER_PEERS": group.peers, "MUSTER_SIZE": str(group.size)}
    if not group.is_launcher:
        fixed["MUSTER_BEYOND_ROSTER"] = "pass"
    values = {
        **(fixed if group.roster is None else group.roster),
        "MUSTER_RANK": role.rank,
        # Under hostNetwork the hostname is the node's, so the pod's is spelled out.
        "MUSTER_HOSTNAME": "" if role.rank else role.hostname,
        "MUSTER_RUN_ID": group.run_id,
        "MUSTER_STATE_DIR": STATE_DIR,
        "MUSTER_NEEDS_WAITER": "true" if gate in ("init", "exec") else "",
        "MUSTER_EXPLAIN_AFTER": str(_ORDINARY_WAIT) if gate in ("init", "exec") else "",
        # A TrainJob may replace the runtime's resources.
        "MUSTER_ACCELERATORS": "" if group.overridable else str(role.pod.accelerators or ""),
        "MUSTER_POD_UID": "$(POD_UID)",
        "MUSTER_NODE_NAME": "$(NODE_NAME)",
    }
    return downward.env_list({name: value for name, value in values.items() if value})


def option_env(group: Group, choices: Choices) -> list[dict[str, Any]]:
    """The options that the kind needs, and those that the user chose for the sidecar."""
    chosen = dict(choices)
    graces = list(filter(None, (pod.spec["terminationGracePeriodSeconds"] for pod in group.pods)))
    if graces and "restarts" in choices and "stop-grace" not in choices:
        chosen["stop-grace"] = str(min(max(each.number(0) for each in graces), _LONGEST_GRACE))
    return [
        {"name": option.variable, "value": downward.literal(chosen[name])}
        for name, option in OPTIONS.items()
        if chosen.get(name) and (option in SHARED or name in group.options)
    ]


def waiter(pod: PodTemplate, flags: list[str]) -> dict[str, Any]:
    """It runs in the trainer's image, which is thus pulled before the pod counts."""
    policy = pod.trainer["imagePullPolicy"].text()
    return {
        "name": WAITER,
        "image": pod.trainer["image"].text(),
        **({"imagePullPolicy": policy} if policy else {}),
        "command": [WAIT, *flags],
        "workingDir": "/",
        "volumeMounts": mounts(has_runtime=True, readOnly=True),
        "securityContext": _security_like(pod),
    }


def waiter_in_our_image(pod: PodTemplate, image: str, flags: list[str]) -> dict[str, Any]:
    return {
        "name": WAITER,
        "image": image,
        "args": ["wait", "--state-dir", STATE_DIR, *flags],
        "volumeMounts": mounts(has_runtime=False, readOnly=True),
        "securityContext": own_security(pod),
    }


def own_security(pod: PodTemplate) -> dict[str, Any]:
    return {"runAsNonRoot": True} | _security_like(pod)


def _security_like(pod: PodTemplate) -> dict[str, Any]:
    """A context that any admission which lets the trainer in will also accept.

    OpenShift's `restricted-v2` refuses a pod that picks a user, and its `anyuid` one that picks a
    seccomp profile. So neither is set unless the trainer has set it.
    """
    own, shared = pod.trainer["securityContext"], pod.spec["securityContext"]
    user = own["runAsUser"] or shared["runAsUser"]
    context: dict[str, Any] = {}
    if user or (own["runAsNonRoot"] or shared["runAsNonRoot"]).flag():
        context["runAsNonRoot"] = True
    # If the trainer may run as root, admission also allows our unprivileged user.
    if user and (own["runAsUser"] or not user.number(0)):
        context["runAsUser"] = user.number(0) or _NOBODY
    context |= _HARDENING
    if own["seccompProfile"]:
        context["seccompProfile"] = own["seccompProfile"].mapping()
    return deepcopy(context)
