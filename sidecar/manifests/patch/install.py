"""Puts Muster into one pod template, and takes it out.

Nothing is brought up to date in place. Whatever an earlier run or release put in is taken out, and
then Muster is put in anew. Only what the user added to the sidecar by hand is carried over.
"""

from typing import Any

from sidecar.config.options import INJECT_OPTIONS
from sidecar.manifests.choices import has_condition
from sidecar.manifests.field import Document, Field
from sidecar.manifests.patch import containers
from sidecar.manifests.plan import Plan
from sidecar.manifests.read import downward
from sidecar.manifests.read import image as images
from sidecar.manifests.read.call import PULLER, SIDECAR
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

# The sidecar's variables that `inject` writes only at times. Any other is the user's.
_OUR_VARIABLES = {
    *(f"MUSTER_{name}" for name in ("PEERS", "SIZE", "RANK", "HOSTNAME", "BEYOND_ROSTER")),
    *("MUSTER_NEEDS_WAITER", "MUSTER_EXPLAIN_AFTER", "MUSTER_ACCELERATORS"),
}
_OPTION_VARIABLES = {option.variable for option in INJECT_OPTIONS}
# The shell runs the client if it finds python3, and otherwise what follows the client's flags.
_IF_PYTHON = (
    'command -v python3 >/dev/null && exec "$@"; '
    'echo "muster: this image has no python3, so the command starts without a gate" >&2; '
    'until [ "$1" = -- ]; do shift; done; shift; exec "$@"'
)


def install(plan: Plan, role: ReplicaRole) -> None:
    group, pod, inits = plan.group, role.pod, role.pod.spec["initContainers"]
    sidecar = _sidecar(group, role, plan)
    if earlier := inits.named(SIDECAR):
        _carry_over(earlier, sidecar)
    # An init container that the user put behind the gate stays behind it.
    place = next((n for n, each in enumerate(inits) if has_our_name(each)), len(list(inits)))
    is_vouched_for = "gate" in plan.choices or pod.trainer["command"].texts()[1:2] == [WAIT_CLIENT]
    uninstall(pod)

    ours = []
    for number, (trainer, command) in enumerate(_to_pull(group, pod, plan), 1):
        puller = containers.puller(PULLER + f"-{number}" * (number > 1), trainer, command)
        ours.append(puller | {"securityContext": containers.security_like(trainer, pod)})
    ours.append(sidecar)
    if plan.gate == "init":
        waiter = containers.waiter(plan.image, plan.waiter_flags)
        ours.append(waiter | {"securityContext": containers.own_security(pod)})
    own = inits.value or []
    pod.spec["volumes"].append(containers.volume())
    inits.set(own[:place] + ours + own[place:])
    pod.template["metadata"]["labels"][GROUP_LABEL].set(group.workload.label)
    for trainer in pod.trainers if plan.gate == "exec" else []:
        # One supervisor speaks for a pod. Under --restarts, the sidecar asks for it.
        supervises = trainer == pod.trainer and "restarts" not in plan.choices
        _wrap(trainer, plan, ["--supervise"] * supervises, is_vouched_for)


def uninstall(pod: PodTemplate) -> None:
    """The group's label stays, since a Service may select by it."""
    inits = pod.spec["initContainers"]
    for name in [each["name"].text() for each in inits if has_our_name(each)]:
        inits.remove_named(name)
    pod.spec["volumes"].remove_named(containers.VOLUME)
    for container in filter(is_wrapped, pod.spec["containers"]):
        container["command"].set(own_command(container))
        container["volumeMounts"].remove_named(containers.VOLUME)
        container["env"].remove_named("MUSTER_TERMINATION_LOG")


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


def _sidecar(group: Group, role: ReplicaRole, plan: Plan) -> dict[str, Any]:
    env = containers.sidecar_env(group, role, plan.gate)
    sidecar = {
        **containers.sidecar(group, plan.image, plan.port, plan.gate),
        "env": env + containers.option_env(group, plan.choices),
        **containers.probes(plan.gate, plan.port),
        "securityContext": containers.own_security(role.pod),
    }
    for url in plan.choices.get("require", "").split():
        path = url.partition("file://")[2].partition("?")[0]
        mount = path and covering_mount(role.pod.trainer, path)
        if mount and not covering_mount(Field(Document("", 1, sidecar)), path):
            sidecar["volumeMounts"].append(mount.mapping() | {"readOnly": True})
    return sidecar


def _carry_over(earlier: Field, sidecar: dict[str, Any]) -> None:
    """Gives the new sidecar what the user added to the earlier one."""
    if earlier["command"] or earlier["args"]:
        del sidecar["args"]
    probe = earlier["livenessProbe"]
    if probe and probe["failureThreshold"].value != containers.A_YEAR_OF_PROBES:
        sidecar["livenessProbe"] = probe.value  # so no kubelet will ask for Events
        sidecar["env"] = [each for each in sidecar["env"] if each["name"] != "MUSTER_EXPLAIN_AFTER"]
    for key, value in earlier.mapping().items():
        if key not in ("livenessProbe", "startupProbe"):
            sidecar.setdefault(key, value)
    paths = {each["mountPath"] for each in sidecar["volumeMounts"]}
    mounts = earlier["volumeMounts"]
    sidecar["volumeMounts"] += [m.value for m in mounts if m["mountPath"].text() not in paths]

    ours = _OUR_VARIABLES | {each["name"] for each in sidecar["env"]}
    used = str([each.value for each in earlier["env"] if each["name"].text() not in ours])
    ours |= {name for name in downward.FIELD_PATHS if f"$({name})" not in used}
    for entry in earlier["env"]:
        # An option is written anew, unless only the cluster knows its value.
        is_known = not entry["valueFrom"] and downward.expand(entry["value"].text(), {}) is not None
        if entry["name"].text() not in (ours | _OPTION_VARIABLES if is_known else ours):
            sidecar["env"].append(entry.value)


def _wrap(trainer: Field, plan: Plan, flags: list[str], is_vouched_for: bool) -> None:
    python, shell = images.python(trainer), images.shell(trainer)
    client = [python or "python3", WAIT_CLIENT, *plan.waiter_flags, *flags, "--"]
    # Whoever chose this gate has said that there is Python, and a condition must not be skipped.
    if shell and not (python or is_vouched_for or has_condition(plan.choices)):
        client = [shell, "-c", _IF_PYTHON, SIDECAR, *client]
    trainer["command"].set(client + own_command(trainer))
    trainer["volumeMounts"].append(containers.waiter_mount())
    path = trainer["terminationMessagePath"].text()
    if path and path != "/dev/termination-log":
        trainer["env"].append({"name": "MUSTER_TERMINATION_LOG", "value": path})
