"""Security contexts that any admission which lets the trainer in will also accept.

OpenShift's `restricted-v2` refuses a pod that picks a user, and its `anyuid` one that picks a
seccomp profile. So neither is set unless the trainer has set it.
"""

from copy import deepcopy
from typing import Any

from sidecar.manifests.field import Field
from sidecar.manifests.read.pod import PodTemplate

NOBODY = 65532

_HARDENING = {
    "readOnlyRootFilesystem": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
}


def for_our_image(pod: PodTemplate) -> dict[str, Any]:
    return {"runAsNonRoot": True} | for_image_of(pod.trainer, pod)


def for_image_of(trainer: Field, pod: PodTemplate) -> dict[str, Any]:
    own, shared = trainer["securityContext"], pod.spec["securityContext"]
    user = own["runAsUser"] or shared["runAsUser"]
    context: dict[str, Any] = {}
    if user or (own["runAsNonRoot"] or shared["runAsNonRoot"]).flag():
        context["runAsNonRoot"] = True
    # If the trainer may run as root, admission also allows our unprivileged user.
    if user and (own["runAsUser"] or not user.number(0)):
        context["runAsUser"] = user.number(0) or NOBODY
    context |= _HARDENING
    if own["seccompProfile"]:
        context["seccompProfile"] = own["seccompProfile"].mapping()
    return deepcopy(context)


def apply(container: Field, wanted: dict[str, Any]) -> None:
    """Keeps what the user added, but not what an earlier release chose for every pod."""
    context = container["securityContext"]
    earlier = {
        "runAsNonRoot": True,
        "runAsUser": NOBODY,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    for key, value in earlier.items():
        if key not in wanted and context[key].value == value:
            context[key].remove()
    for key, value in wanted.items():
        context[key].set(value)
