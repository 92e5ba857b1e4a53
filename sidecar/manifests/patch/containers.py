"""The containers and volume that Muster adds. The chart's _containers.tpl makes the same."""

from typing import Any

from sidecar.config.options import INJECT_OPTIONS, OPTIONS
from sidecar.manifests.choices import Choices
from sidecar.manifests.field import Field
from sidecar.manifests.read import downward
from sidecar.manifests.read.call import SIDECAR, WAITER
from sidecar.manifests.read.group import Group, ReplicaRole
from sidecar.manifests.read.pod import STATE_DIR, Gate

VOLUME = "muster-state"

_CLIENT_IN_IMAGE = "/opt/muster/muster-wait.py"
EXPLAIN = ["python3", "-IS", _CLIENT_IN_IMAGE, "--explain", "--state-dir", STATE_DIR]
_ORDINARY_WAIT = 30  # seconds that are no cause for a Warning
_LONGEST_GRACE = 99_999  # the most that --stop-grace takes
_A_YEAR_OF_PROBES = 365 * 24 * 3600


def volume() -> dict[str, Any]:
    return {"name": VOLUME, "emptyDir": {"medium": "Memory", "sizeLimit": "16Mi"}}


def waiter_mount() -> dict[str, Any]:
    return {"name": VOLUME, "mountPath": STATE_DIR, "readOnly": True}


def sidecar(group: Group, image: str, port: int, gate: Gate) -> dict[str, Any]:
    # A native sidecar gets SIGTERM only after the trainer exits, but its hook runs at once.
    hooks = {"preStop": {"exec": {"command": ["touch", f"{STATE_DIR}/leaving"]}}}
    if gate == "exec":
        # The kubelet starts the trainer only after this hook, so the client is there in time.
        hooks["postStart"] = {"exec": {"command": ["cp", "-u", _CLIENT_IN_IMAGE, STATE_DIR]}}
    return {
        "name": SIDECAR,
        "image": image,
        "restartPolicy": "Always",
        "args": ["serve"],
        "ports": [{"name": SIDECAR, "containerPort": port}],
        "lifecycle": hooks,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": VOLUME, "mountPath": STATE_DIR}, *group.sidecar_mounts],
    }


def reports_failures(group: Group, choices: Choices) -> bool:
    """Whether the sidecar's probe also turns each failure and stall into an Event."""
    return group.has_any(("restarts", "diagnose", "stall-after"), choices)


def probes(gate: Gate, port: int, reports_failures: bool) -> dict[str, Any]:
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
                "failureThreshold": _A_YEAR_OF_PROBES,
            }
        }
    # What a failing probe prints becomes an Event. A liveness probe that is never given up on
    # has no other effect: it keeps no pod nameless, and does not delay Ready.
    return {
        "livenessProbe": {
            "exec": {"command": list(EXPLAIN)},
            "initialDelaySeconds": 0 if reports_failures else _ORDINARY_WAIT,
            "periodSeconds": 5 if reports_failures else 15,
            "timeoutSeconds": 10,
            "failureThreshold": _A_YEAR_OF_PROBES,
        }
    }


def sidecar_env(
    group: Group, role: ReplicaRole, gate: Gate, reports_failures: bool
) -> list[dict[str, Any]]:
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
        "MUSTER_EXPLAIN_AFTER": str(_ORDINARY_WAIT) if reports_failures else "",
        "MUSTER_POD_UID": "$(POD_UID)",
        "MUSTER_NODE_NAME": "$(NODE_NAME)",
    }
    return downward.env_list({name: value for name, value in values.items() if value})


def option_env(group: Group, choices: Choices) -> list[dict[str, Any]]:
    """The options that the kind needs, and those that the user chose for the sidecar."""
    names = [option.name for option in INJECT_OPTIONS if option.injected == "sidecar"]
    chosen = {name: choices[name] for name in names if name in choices}
    graces = list(filter(None, (pod.spec["terminationGracePeriodSeconds"] for pod in group.pods)))
    has_restarts = group.setting("restarts", choices) is not None
    if graces and has_restarts and group.setting("stop-grace", choices) is None:
        chosen["stop-grace"] = str(min(max(each.number(0) for each in graces), _LONGEST_GRACE))
        chosen = {name: chosen[name] for name in names if name in chosen}
    return [
        {"name": OPTIONS[name].variable, "value": downward.literal(value)}
        for name, value in {**group.options, **chosen}.items()
    ]


def waiter(image: str, flags: list[str]) -> dict[str, Any]:
    return {
        "name": WAITER,
        "image": image,
        "args": ["wait", "--state-dir", STATE_DIR, *flags],
        "volumeMounts": [waiter_mount()],
    }


def puller(name: str, trainer: Field, command: list[str]) -> dict[str, Any]:
    """An init container that makes the kubelet pull the trainer's image before the gate, and not
    after it.
    """
    policy = trainer["imagePullPolicy"].text()
    return {
        "name": name,
        "image": trainer["image"].required().text(),
        **({"imagePullPolicy": policy} if policy else {}),
        "command": command,
        "workingDir": "/",
    }
