"""Puts Muster into one pod template, or brings what is already there up to date."""

from typing import Any

from sidecar.manifests import containers, sizing
from sidecar.manifests.field import Field
from sidecar.manifests.group import GROUP_LABEL, OPT_OUT, Group, Role, switched_off
from sidecar.manifests.options import listen_port
from sidecar.manifests.pod import COPIER, PULLER, SIDECAR, WAITER, Call, Gate, Pod, call_in, is_init

_OUR_CONTAINERS = (SIDECAR, WAITER, PULLER, COPIER)
# Dropped when no longer wanted. Any other variable that inject does not set is the user's.
_OUR_VARIABLES = {"MUSTER_RANK", "MUSTER_HOSTNAME", "MUSTER_NEEDS_WAITER"}


def install(group: Group, role: Role, image: str, gate: Gate, timeout: str) -> None:
    pod = Pod(role.template, group.trainer_name)
    _refuse_other_setups(pod)
    pod.template["metadata"]["labels"][GROUP_LABEL].set(group.label)
    if not pod.spec["volumes"].named(containers.VOLUME):
        pod.spec["volumes"].append(containers.volume())

    _place_sidecar(pod, group, role, image, gate)
    inits = pod.spec["initContainers"]
    # Under `exec` the trainer is running before its pod counts, so its image is already there.
    pulls = gate in ("probe", "init") and not group.overridable
    if pulls and not switched_off(group.workload, "pre-pull"):
        _put_before_sidecar(inits, containers.puller(pod))
    else:
        _remove(inits, PULLER)
    if gate == "exec":
        _put_before_sidecar(inits, containers.copier(pod, image))
    else:
        _remove(inits, COPIER)
    if gate == "init":
        _reserve(_update(inits, containers.waiter(pod, image, timeout)), sizing.WAITER)
    else:
        _remove(inits, WAITER)
    for container in pod.spec["containers"]:
        if gate == "exec" and container == pod.trainer:
            _wrap(container, timeout)
        elif _is_wrapped(container):
            _unwrap(container)


def _refuse_other_setups(pod: Pod) -> None:
    for container in pod.containers:
        name, call = container["name"].required().text(), call_in(container)
        is_ours = is_init(container) and name in _OUR_CONTAINERS
        if call and not is_ours and not _is_wrapped(container):
            raise container.error(
                f"already runs `muster {call.subcommand}`; remove that, or {OPT_OUT}"
            )
        is_taken = not is_ours or (name in (SIDECAR, WAITER) and container["command"] and not call)
        if name in _OUR_CONTAINERS and is_taken:
            raise container["name"].error(f"Muster needs the name {name!r}; rename this container")


def _place_sidecar(pod: Pod, group: Group, role: Role, image: str, gate: Gate) -> None:
    inits = pod.spec["initContainers"]
    sidecar = inits.named(SIDECAR) or inits.append({"name": SIDECAR})
    port = listen_port(call_in(sidecar) or Call(sidecar, "serve", []))
    wanted = containers.sidecar(pod, image, gate, port)
    if sidecar["command"] or sidecar["args"]:
        del wanted["args"]
    if "startupProbe" not in wanted:
        sidecar["startupProbe"].remove()
    _update(inits, wanted)

    env = containers.sidecar_env(group, role, gate)
    ours = _OUR_VARIABLES | {entry["name"] for entry in env}
    sidecar["env"].set(env + [e.value for e in sidecar["env"] if e["name"].text() not in ours])
    _reserve(sidecar, sizing.sidecar(group.size if role.leads else 0))


def _put_before_sidecar(inits: Field, wanted: dict[str, Any]) -> None:
    if not inits.named(wanted["name"]):
        names = [each["name"].text() for each in inits]
        inits.value.insert(names.index(SIDECAR), {"name": wanted["name"]})
    _reserve(_update(inits, wanted), sizing.WAITER)


def _update(items: Field, wanted: dict[str, Any]) -> Field:
    """Merge `wanted` into the item of its name, keeping the fields that the user added."""
    item = items.named(wanted["name"]) or items.append({})
    _merge(item, wanted)
    return item


def _merge(target: Field, wanted: dict[str, Any]) -> None:
    for key, value in wanted.items():
        if key in ("ports", "volumeMounts"):
            for each in value:
                _update(target[key], each)
        elif key == "securityContext":
            _merge(target[key], value)
        else:
            target[key].set(value)


def _reserve(container: Field, least: dict[str, str]) -> None:
    """Requests equal limits, or the pod would lose Guaranteed QoS. Larger amounts are kept."""
    requests, limits = container["resources"]["requests"], container["resources"]["limits"]
    for resource, wanted in least.items():
        largest = max(requests[resource], limits[resource], key=sizing.amount)
        value = largest.value if sizing.amount(largest) > sizing.parse(wanted, largest) else wanted
        requests[resource].set(value)
        limits[resource].set(value)


def _remove(items: Field, name: str) -> None:
    if item := items.named(name):
        item.remove()


def _is_wrapped(container: Field) -> bool:
    command = container["command"].texts()
    return command[:2] == containers.WAIT_CLIENT and "--" in command


def _own_command(container: Field) -> list[str]:
    command = container["command"].texts()
    return command[command.index("--") + 1 :] if _is_wrapped(container) else command


def _unwrap(container: Field) -> None:
    container["command"].set(_own_command(container))
    _remove(container["volumeMounts"], containers.VOLUME)
    if not container["volumeMounts"].value:
        container["volumeMounts"].remove()


def _wrap(trainer: Field, timeout: str) -> None:
    command = _own_command(trainer)
    if not command:
        raise trainer["command"].error(
            "is missing, and the exec gate wraps it; copy the image's ENTRYPOINT into it"
        )
    trainer["command"].set([*containers.WAIT_CLIENT, "--timeout", timeout, "--", *command])
    _update(trainer["volumeMounts"], containers.waiter_mount())
    if path := trainer["terminationMessagePath"].text():
        _update(trainer["env"], {"name": "MUSTER_TERMINATION_LOG", "value": path})
