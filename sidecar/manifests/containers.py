"""The containers and volume that Muster adds. The chart's _containers.tpl makes the same."""

from typing import Any

from sidecar.manifests import downward
from sidecar.manifests.group import Group, Role
from sidecar.manifests.pod import COPIER, PULLER, SIDECAR, WAITER, Gate, Pod

STATE_DIR = "/run/muster"
VOLUME = "muster-state"
WAIT_CLIENT = ["python3", f"{STATE_DIR}/muster-wait.py"]

_NOBODY = 65532
_A_YEAR_OF_PROBES = 365 * 24 * 3600


def volume() -> dict[str, Any]:
    return {"name": VOLUME, "emptyDir": {"medium": "Memory", "sizeLimit": "16Mi"}}


def waiter_mount() -> dict[str, Any]:
    return {"name": VOLUME, "mountPath": STATE_DIR, "readOnly": True}


def sidecar(pod: Pod, image: str, gate: Gate, port: int) -> dict[str, Any]:
    return {
        "name": SIDECAR,
        "image": image,
        "restartPolicy": "Always",
        "args": ["serve"],
        "ports": [{"name": SIDECAR, "containerPort": port}],
        **_startup_probe(gate, port),
        # A native sidecar gets SIGTERM only after the trainer exits, but its hook runs at once.
        "lifecycle": {"preStop": {"exec": {"command": ["touch", f"{STATE_DIR}/leaving"]}}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": _restricted(_user_for_our_image(pod)),
        "volumeMounts": [{"name": VOLUME, "mountPath": STATE_DIR}],
    }


def sidecar_env(group: Group, role: Role, gate: Gate) -> list[dict[str, Any]]:
    values = {
        "MUSTER_PEERS": group.peers,
        "MUSTER_SIZE": str(group.size) if group.peers else "",
        "MUSTER_RANK": role.rank,
        # Under hostNetwork the hostname is the node's, so the pod's is spelled out.
        "MUSTER_HOSTNAME": "" if role.rank else role.hostname,
        "MUSTER_RUN_ID": group.run_id,
        "MUSTER_STATE_DIR": STATE_DIR,
        "MUSTER_NEEDS_WAITER": "true" if gate in ("init", "exec") else "",
        "MUSTER_POD_UID": "$(POD_UID)",
        "MUSTER_NODE_NAME": "$(NODE_NAME)",
    }
    return downward.env_list({name: value for name, value in values.items() if value})


def waiter(pod: Pod, image: str, timeout: str) -> dict[str, Any]:
    return {
        "name": WAITER,
        "image": image,
        "args": ["wait", "--state-dir", STATE_DIR, "--timeout", timeout],
        "securityContext": _restricted(_user_for_our_image(pod)),
        "volumeMounts": [waiter_mount()],
    }


def copier(pod: Pod, image: str) -> dict[str, Any]:
    """The sidecar writes the client too, but the deadline must hold even if it cannot start."""
    return {
        "name": COPIER,
        "image": image,
        "command": ["cp", "/opt/muster/muster-wait.py", STATE_DIR],
        "securityContext": _restricted(_user_for_our_image(pod)),
        "volumeMounts": [{"name": VOLUME, "mountPath": STATE_DIR}],
    }


def puller(pod: Pod) -> dict[str, Any]:
    """The kubelet pulls an image only when its container is next, which would be after the gate."""
    trainer = pod.trainer
    policy = trainer["imagePullPolicy"].text()
    return {
        "name": PULLER,
        "image": trainer["image"].required().text(),
        **({"imagePullPolicy": policy} if policy else {}),
        "command": ["sh", "-c", "exit 0"],
        "workingDir": "/",
        "securityContext": _restricted(_user_for_trainer_image(pod)),
    }


def _startup_probe(gate: Gate, port: int) -> dict[str, Any]:
    # The other gates start their waiter at once, so its deadline covers a broken sidecar too.
    if gate != "probe":
        return {}
    return {
        "startupProbe": {
            # A held request is answered at the release, not at the kubelet's next tick.
            "httpGet": {"path": "/ready?wait=5", "port": port},
            "periodSeconds": 1,
            "timeoutSeconds": 8,
            "failureThreshold": _A_YEAR_OF_PROBES,
        }
    }


def _user_for_our_image(pod: Pod) -> int | None:
    """None where possible: OpenShift assigns the user, and refuses a pod that picks one."""
    return _NOBODY if pod.spec["securityContext"]["runAsUser"].number(_NOBODY) == 0 else None


def _user_for_trainer_image(pod: Pod) -> int | None:
    for context in (pod.trainer["securityContext"], pod.spec["securityContext"]):
        if context["runAsUser"]:
            return context["runAsUser"].number(0) or _NOBODY
    declared = pod.trainer["securityContext"]["runAsNonRoot"]
    return None if (declared or pod.spec["securityContext"]["runAsNonRoot"]).flag() else _NOBODY


def _restricted(user: int | None) -> dict[str, Any]:
    return {
        "runAsNonRoot": True,
        **({"runAsUser": user} if user else {}),
        "readOnlyRootFilesystem": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
