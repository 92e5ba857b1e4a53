"""Puts Muster into one pod template, and takes it out.

Nothing is brought up to date in place. Whatever an earlier run or release put in is taken out, and
then Muster is put in anew. Only what the user added to the sidecar by hand is carried over.
"""

from typing import Any

from sidecar.config.options import INJECT_OPTIONS
from sidecar.manifests import migrations
from sidecar.manifests.field import Field, root_of
from sidecar.manifests.patch import containers
from sidecar.manifests.plan import Plan
from sidecar.manifests.read import downward
from sidecar.manifests.read.group import ReplicaRole
from sidecar.manifests.read.pod import (
    GROUP_LABEL,
    SIDECAR,
    WAIT,
    PodTemplate,
    covering_mount,
    has_our_name,
    is_wrapped,
    own_command,
    port_of,
)

# The sidecar's variables that `inject` writes only at times. Any other is the user's.
_OUR_VARIABLES = {
    *(f"MUSTER_{name}" for name in ("PEERS", "SIZE", "RANK", "HOSTNAME", "BEYOND_ROSTER")),
    *("MUSTER_NEEDS_WAITER", "MUSTER_EXPLAIN_AFTER", "MUSTER_ACCELERATORS"),
}
_OPTION_VARIABLES = {option.variable for option in INJECT_OPTIONS}
_ASKS_WAITER_FIRST = [WAIT, "--probe", "--"]
_SECONDS_TO_ASK = 2


def install(plan: Plan, role: ReplicaRole) -> None:
    pod, inits = role.pod, role.pod.spec["initContainers"]
    # A TrainJob may replace the image of its runtime.
    may_pull = plan.choices.get("pre-pull") != "false" and not plan.group.overridable
    pulls = plan.gate == "init" and may_pull and plan.has_disk and bool(pod.trainer["image"].text())
    ours = [_sidecar(plan, role, has_runtime=pulls or plan.wraps)]
    if pulls:
        ours.append(containers.waiter(pod, plan.waiter_flags))
    elif plan.gate == "init":
        ours.append(containers.waiter_in_our_image(pod, plan.image, plan.waiter_flags))
    if earlier := inits.named(SIDECAR):
        _carry_over(earlier, ours[0])
    # An init container that the user put behind the gate stays behind it.
    place = next((n for n, each in enumerate(inits) if has_our_name(each)), len(list(inits)))
    uninstall(pod)

    for volume in containers.volumes(has_runtime=pulls or plan.wraps):
        pod.spec["volumes"].append(volume)
    own = inits.value or []
    inits.set(own[:place] + ours + own[place:])
    pod.template["metadata"]["labels"][GROUP_LABEL].set(plan.group.workload.label)
    if plan.gate == "exec":
        for trainer in pod.trainers:
            # One supervisor speaks for a pod. Under --restarts, the sidecar asks for it.
            supervises = trainer == pod.trainer and "restarts" not in plan.choices
            _wrap(trainer, plan, ["--supervise"] * supervises)
    elif plan.wraps:
        _wrap(pod.trainer, plan, ["--after-init", *["--no-launch-env"] * (not plan.has_launch_env)])


def uninstall(pod: PodTemplate) -> None:
    """The group's label stays, since a Service may select by it."""
    migrations.respell_wrapper(pod)
    inits = pod.spec["initContainers"]
    for name in [each["name"].text() for each in inits if has_our_name(each)]:
        inits.remove_named(name)
    for name in containers.MOUNT_PATHS:
        pod.spec["volumes"].remove_named(name)
    for trainer in pod.spec["containers"]:
        if is_wrapped(trainer):
            trainer["command"].set(own_command(trainer))
            trainer["env"].remove_named("MUSTER_TERMINATION_LOG")
        for name in containers.MOUNT_PATHS:
            trainer["volumeMounts"].remove_named(name)
        probe = trainer["livenessProbe"]
        if (command := probe["exec"]["command"]).texts()[:3] == _ASKS_WAITER_FIRST:
            command.set(command.value[3:])
            probe["timeoutSeconds"].set(max(probe["timeoutSeconds"].number(1) - _SECONDS_TO_ASK, 1))


def _sidecar(plan: Plan, role: ReplicaRole, has_runtime: bool) -> dict[str, Any]:
    group = plan.group
    env = containers.sidecar_env(group, role, plan.gate)
    sidecar = {
        **containers.sidecar(group, plan.image, plan.port, has_runtime),
        "env": env + containers.option_env(group, plan.choices),
        **containers.probes(plan.gate, plan.port),
        "securityContext": containers.own_security(role.pod),
    }
    for url in plan.choices.get("require", "").split():
        path = url.partition("file://")[2].partition("?")[0]
        mount = path and covering_mount(role.pod.trainer, path)
        if mount and not covering_mount(root_of(sidecar), path):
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
    paths = {each["mountPath"] for each in (*sidecar["volumeMounts"], *containers.mounts(True))}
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


def _wrap(trainer: Field, plan: Plan, flags: list[str]) -> None:
    # Under the exec gate a startupProbe covers the wait, and an answer might pass that too.
    if not trainer["startupProbe"] if plan.gate == "exec" else "restarts" in plan.choices:
        flags = [*flags, *_keep_alive(trainer)]
    trainer["command"].set([WAIT, *plan.waiter_flags, *flags, "--", *trainer["command"].texts()])
    for mount in containers.mounts(has_runtime=True, readOnly=True):
        trainer["volumeMounts"].append(mount)
    path = trainer["terminationMessagePath"].text()
    if path and path != "/dev/termination-log":
        trainer["env"].append({"name": "MUSTER_TERMINATION_LOG", "value": path})


def _keep_alive(trainer: Field) -> list[str]:
    """Makes the livenessProbe pass while the command is held. Returns the flags that this needs."""
    probe = trainer["livenessProbe"]
    if command := probe["exec"]["command"]:
        command.set([*_ASKS_WAITER_FIRST, *command.texts()])
        probe["timeoutSeconds"].set(probe["timeoutSeconds"].number(1) + _SECONDS_TO_ASK)
    handler = probe["httpGet"] or probe["tcpSocket"]
    port = port_of(trainer, handler["port"])
    if not port or handler["host"] or handler["scheme"].text() == "HTTPS":
        return []
    path = "/" + handler["path"].text().removeprefix("/") if probe["httpGet"] else ""
    return ["--answer-probe", downward.literal(f"{port}{path}")]
