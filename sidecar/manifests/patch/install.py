"""Puts Muster into one pod template, brings what is there up to date, or takes it out."""

from copy import deepcopy
from typing import Any

from sidecar.manifests.field import Field
from sidecar.manifests.patch import containers, security
from sidecar.manifests.plan import Plan
from sidecar.manifests.read import downward
from sidecar.manifests.read import image as images
from sidecar.manifests.read.call import PULLER, SIDECAR, WAITER, Call, call_in
from sidecar.manifests.read.group import Group, ReplicaRole
from sidecar.manifests.read.pod import (
    GROUP_LABEL,
    WAIT_CLIENT,
    PodTemplate,
    covering_mount,
    has_our_name,
    is_init,
    is_wrapped,
    own_command,
)

# Dropped when no longer wanted. Any other variable that inject does not set is the user's.
_OUR_VARIABLES = {
    "MUSTER_PEERS",
    "MUSTER_SIZE",
    "MUSTER_RANK",
    "MUSTER_HOSTNAME",
    "MUSTER_NEEDS_WAITER",
    "MUSTER_BEYOND_ROSTER",
    "MUSTER_EXPLAIN_AFTER",
}
# The shell runs the client if it finds python3, and otherwise what follows the client's flags.
_IF_PYTHON = (
    'command -v python3 >/dev/null && exec "$@"; '
    'echo "muster: this image has no python3, so the command starts without a gate" >&2; '
    'until [ "$1" = -- ]; do shift; done; shift; exec "$@"'
)


def install(group: Group, role: ReplicaRole, plan: Plan) -> None:
    pod, inits = role.pod, role.pod.spec["initContainers"]
    pod.template["metadata"]["labels"][GROUP_LABEL].set(group.workload.label)
    if not pod.spec["volumes"].named(containers.VOLUME):
        pod.spec["volumes"].append(containers.volume())
    _place_sidecar(group, role, plan)

    wanted = {SIDECAR}
    for number, (trainer, command) in enumerate(_to_pull(group, pod, plan), 1):
        name = PULLER if number == 1 else f"{PULLER}-{number}"
        puller = _put_before_sidecar(inits, containers.puller(name, trainer, command))
        security.apply(puller, security.for_image_of(trainer, pod))
        wanted.add(name)
    if plan.gate == "init":
        waiter = _update(inits, containers.waiter(plan.image, plan.waiter_flags))
        security.apply(waiter, security.for_our_image(pod))
        wanted.add(WAITER)
    _remove_ours(pod, keep=wanted)

    wrapped = pod.trainers if plan.gate == "exec" else []
    # One supervisor speaks for a pod. Under --restarts, the sidecar asks for it.
    supervise = [] if plan.has_restarts else ["--supervise"]
    for container in pod.spec["containers"]:
        if container in wrapped:
            _wrap(container, plan, supervise if container == wrapped[0] else [])
        elif is_wrapped(container):
            _unwrap(container)


def uninstall(pod: PodTemplate) -> None:
    """The group's label stays, since a Service may select by it."""
    _remove_ours(pod, keep=set())
    pod.spec["volumes"].remove_named(containers.VOLUME)
    for container in filter(is_wrapped, pod.spec["containers"]):
        _unwrap(container)


def _to_pull(group: Group, pod: PodTemplate, plan: Plan) -> list[tuple[Field, list[str]]]:
    """A trainer, and a command, for each image that the node may lack when the pod counts."""
    # Under `exec` the trainer is running before its pod counts.
    if plan.gate not in ("probe", "init") or group.overridable:
        return []
    choice = plan.choices.get("pre-pull")
    if choice == "false" or (group.is_launcher and not choice):
        return []
    there = {plan.image, *(each["image"].text() for each in pod.own_containers if is_init(each))}
    found = []
    for trainer in pod.trainers:
        is_local = trainer["image"].text() in there or trainer["imagePullPolicy"].text() == "Never"
        command = images.harmless_command(trainer) or (["sh", "-c", "exit 0"] if choice else [])
        if command and not is_local:
            there.add(trainer["image"].text())
            found.append((trainer, command))
    return found


def _place_sidecar(group: Group, role: ReplicaRole, plan: Plan) -> None:
    pod, inits = role.pod, role.pod.spec["initContainers"]
    sidecar = inits.named(SIDECAR) or inits.append({"name": SIDECAR, "image": plan.image})
    _place_variables(
        sidecar["env"], containers.sidecar_env(group, role, plan.gate, plan.reports_failures)
    )
    for entry in plan.option_env:
        if present := sidecar["env"].named(entry["name"]):
            present["valueFrom"].remove()
        _update(sidecar["env"], entry)

    call = call_in(sidecar) or Call(sidecar, "serve", [])
    wanted = containers.sidecar(group, plan.image, call.port, plan.gate)
    if sidecar["command"] or sidecar["args"]:
        del wanted["args"]
    _update(inits, wanted)
    _place_probes(sidecar, containers.probes(plan.gate, call.port, plan.reports_failures))
    security.apply(sidecar, security.for_our_image(pod))
    for url in plan.choices.get("require", "").split():
        path = url.partition("file://")[2].partition("?")[0]
        if (
            path
            and not covering_mount(sidecar, path)
            and (mount := covering_mount(pod.trainer, path))
        ):
            sidecar["volumeMounts"].append(mount.mapping() | {"readOnly": True})


def _place_variables(env: Field, wanted: list[dict[str, Any]]) -> None:
    ours = _OUR_VARIABLES | {entry["name"] for entry in wanted}
    others = [each for each in env if each["name"].text() not in ours]
    used = "".join(each["value"].text() for each in others)
    spare = {name for name in downward.FIELD_PATHS if f"$({name})" not in used}
    env.set(wanted + [each.value for each in others if each["name"].text() not in spare])


def _place_probes(sidecar: Field, wanted: dict[str, Any]) -> None:
    liveness = sidecar["livenessProbe"]
    if liveness and liveness["exec"]["command"].value != containers.EXPLAIN:
        wanted.pop("livenessProbe", None)  # the user's own stays
    elif "livenessProbe" not in wanted:
        liveness.remove()
    if "startupProbe" not in wanted:
        sidecar["startupProbe"].remove()
    for kind, probe in wanted.items():
        sidecar[kind].set(probe)


def _put_before_sidecar(inits: Field, wanted: dict[str, Any]) -> Field:
    if not inits.named(wanted["name"]):
        names = [each["name"].text() for each in inits]
        inits.value.insert(names.index(SIDECAR), {"name": wanted["name"]})
    return _update(inits, wanted)


def _update(items: Field, wanted: dict[str, Any]) -> Field:
    """Merge `wanted` into the item of its name, keeping the fields that the user added."""
    item = items.named(wanted["name"]) or items.append({})
    for key, value in wanted.items():
        if key in ("ports", "volumeMounts"):
            for each in value:
                _update(item[key], each)
        else:
            item[key].set(deepcopy(value))
    return item


def _remove_ours(pod: PodTemplate, keep: set[str]) -> None:
    inits = pod.spec["initContainers"]
    for name in {each["name"].text() for each in inits if has_our_name(each)} - keep:
        inits.remove_named(name)


def _unwrap(container: Field) -> None:
    container["command"].set(own_command(container))
    container["volumeMounts"].remove_named(containers.VOLUME)


def _wrap(trainer: Field, plan: Plan, flags: list[str]) -> None:
    python, shell = images.python(trainer), images.shell(trainer)
    client = [python or "python3", WAIT_CLIENT, *plan.waiter_flags, *flags, "--"]
    # Whoever chose this gate has said that there is Python, and a condition must not be skipped.
    is_vouched_for = "gate" in plan.choices or trainer["command"].texts()[1:2] == [WAIT_CLIENT]
    if shell and not (python or is_vouched_for or plan.has_condition):
        client = [shell, "-c", _IF_PYTHON, SIDECAR, *client]
    trainer["command"].set(client + own_command(trainer))
    _update(trainer["volumeMounts"], containers.waiter_mount())
    path = trainer["terminationMessagePath"].text()
    if path and path != "/dev/termination-log":
        _update(trainer["env"], {"name": "MUSTER_TERMINATION_LOG", "value": path})
