"""Volcano Job: under its `svc` plugin, each stage is a group of `<name>-<task>-<i>.<name>`.

The roster is written out although the plugin lists the hosts: after scaling up, a new pod that
read the longer list would wait for ever for running pods that know the shorter one.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from sidecar.manifests.choices import Choices, opted
from sidecar.manifests.evidence import starts_ranks_over_ssh
from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, NotGated, Reason, raised_limit, wrong_value
from sidecar.manifests.kinds import mpijob
from sidecar.manifests.kinds.roster import checked_size, dns_name, name_of, span, stages
from sidecar.manifests.read.group import PEER_FAILED, Group, ReplicaRole, Restarts, Workload
from sidecar.manifests.read.pod import PodTemplate

_PUBLISH = "--publish-not-ready-addresses"
_RUNS_SHORT = "Volcano may run only {} of {} pods, so the group may never be whole"
# How a container ends when it is killed, or its node evicts it. Volcano makes no new pod then.
_LOST = frozenset({137, 143})
# Volcano's webhook adds `svc` to a job that has one of these.
_IMPLY_SVC = ("mpi", "pytorch", "tensorflow", "ray")


def read(workload: Workload, choices: Choices) -> list[Group]:
    spec, plugins = workload.spec, workload.spec["plugins"]
    if "ray" in plugins.mapping():
        raise NotGated(plugins["ray"], Reason.UNSUPPORTED, "Ray's workers wait for the head")
    tasks = {
        dns_name(task["name"]) if task["name"].text() else f"default{index}": task
        for index, task in enumerate(spec["tasks"].required())
    }
    if "mpi" in plugins.mapping():
        master, worker = (_argument(plugins["mpi"], key) or key for key in ("master", "worker"))
        stated = {"ssh-port": _argument(plugins["mpi"], "port")}
        return [_launcher(workload, tasks, master, [worker], {**stated, **choices})]
    if "ssh" in plugins.mapping() and (master := _mpi_master(workload, tasks)):
        return [_launcher(workload, tasks, master, [n for n in tasks if n != master], choices)]
    needs = {name: dict.fromkeys(t["dependsOn"]["name"].texts(), "") for name, t in tasks.items()}
    groups = []
    for stage in stages(needs, spec["tasks"]):
        members = {
            name: tasks[name]
            for name in sorted(stage, key=lambda name: name != "master")
            if _count(tasks[name]) and opted(tasks[name]["template"]) is not False
        }
        if sum(map(_count, members.values())) > 1:
            group = _group(workload, members, is_all=len(members) == len(tasks))
            groups.append(replace(group, is_awaited=any(stage[0] in own for own in needs.values())))
    if not groups:
        raise NotGated(spec["tasks"], Reason.NOT_A_GROUP, "no two of its pods start together")
    return groups


def _group(workload: Workload, tasks: dict[str, Field], is_all: bool) -> Group:
    spec = workload.spec
    name, example = name_of(workload, "VOLCANO_JOB")
    roles = [_role(name, key, task) for key, task in tasks.items()]
    size = checked_size(sum(role.count for role in roles), spec["tasks"])
    frameworks = [name for name in _IMPLY_SVC if name in spec["plugins"].mapping()]
    return Group(
        workload,
        roles,
        size=size,
        peers=_hosts(name, tasks),
        examples={"VOLCANO_JOB": example},
        operator_service=name,
        declared_by=f"it uses Volcano's {frameworks[0]} plugin" if frameworks else "",
        title="" if is_all else f"the {size} pods of {', '.join(tasks)}",
        findings=[*_name_findings(tasks), *_plugin_findings(spec["plugins"])],
        gated_findings=[
            *_gang_findings(spec, tasks, is_all),
            *_publish_findings(spec["plugins"]),
            *_own_wait_findings(spec["plugins"]),
        ],
        restart_findings=partial(_restart_findings, spec, tasks),
        retries=bool(_retry_actions(spec, tasks)),
    )


def _mpi_master(workload: Workload, tasks: dict[str, Field]) -> str:
    """The task whose single pod starts the ranks over ssh, if no other task does."""
    pods = {name: PodTemplate(task["template"]) for name, task in tasks.items()}
    scripts = {name: workload.neighbours.instructions(pod) for name, pod in pods.items()}
    masters = [name for name, script in scripts.items() if starts_ranks_over_ssh(script)]
    return masters[0] if len(masters) == 1 and _count(tasks[masters[0]]) == 1 else ""


def _launcher(
    workload: Workload, tasks: dict[str, Field], master: str, names: list[str], choices: Choices
) -> Group:
    """An MPI job's master is held alone, since all that its workers run is sshd."""
    spec, (name, example) = workload.spec, name_of(workload, "VOLCANO_JOB")
    workers = {each: tasks[each] for each in names if each in tasks and _count(tasks[each])}
    if master not in tasks or not workers:
        raise NotGated(spec["tasks"], Reason.NOT_A_GROUP, "it has no master with workers")
    if any(master in task["dependsOn"]["name"].texts() for task in workers.values()):
        raise NotGated(tasks[master], Reason.ORDERED, "its workers are created after it starts")
    worker = PodTemplate(next(iter(workers.values()))["template"])
    group = Group(
        workload,
        [_role(name, master, tasks[master])],
        size=checked_size(sum(map(_count, workers.values())), spec["tasks"]),
        peers=_hosts(name, workers),
        examples={"VOLCANO_JOB": example},
        declared_by="it is an MPI job",
        retries=bool(_retry_actions(spec, tasks)),
        findings=[*_name_findings(workers), *_plugin_findings(spec["plugins"])],
        gated_findings=list(_gang_findings(spec, workers, is_all=False)),
    )
    return mpijob.launcher_group(group, worker, choices)


def _role(job: str, name: str, task: Field) -> ReplicaRole:
    pod = PodTemplate(task["template"])
    labels = {"volcano.sh/job-name": job, "volcano.sh/task-spec": name}
    policy = pod.spec["restartPolicy"].text("Always")
    whole_cpus = task["topologyPolicy"] if task["topologyPolicy"].text("none") != "none" else None
    return ReplicaRole(pod, _count(task), policy, controller_labels=labels, whole_cpus=whole_cpus)


def _count(task: Field) -> int:
    return task["replicas"].number(0)


def _hosts(job: str, tasks: dict[str, Field]) -> str:
    return ",".join(f"{job}-{name}-{span(0, _count(task))}.{job}" for name, task in tasks.items())


def _argument(arguments: Field, flag: str) -> str:
    found = re.findall(rf"(?:^| )--?{flag}[= ](\S+)", " ".join(arguments.texts()))
    return found[-1] if found else ""


def _name_findings(tasks: dict[str, Field]) -> Iterator[Finding]:
    for task in tasks.values():
        for key in ("hostname", "subdomain"):
            if (own := task["template"]["spec"][key]).text():
                problem = "it replaces the name that Volcano would give each pod"
                yield Finding(own, problem, "remove it", Reason.NO_NAMES)


def _gang_findings(spec: Field, tasks: dict[str, Field], is_all: bool) -> Iterator[Finding]:
    size = sum(map(_count, tasks.values()))
    least = [(task["minAvailable"], _count(task)) for task in tasks.values()]
    if spec["minAvailable"].number(0):
        least = [(spec["minAvailable"], size), *([] if is_all else least)]
    for where, count in least:
        if where.number(count) < count:
            problem = _RUNS_SHORT.format(where.value, count)
            yield Finding(where, problem, f"set it to {count}", Reason.NEVER_WHOLE)
    for task in tasks.values():
        partitions, count = task["partitionPolicy"], _count(task)
        fewest = partitions["minPartitions"].number(0) * partitions["partitionSize"].number(0)
        if 0 < fewest < count:
            problem = _RUNS_SHORT.format(fewest, count)
            fix = "set it to totalPartitions"
            yield Finding(partitions["minPartitions"], problem, fix, Reason.NEVER_WHOLE)


def _own_wait_findings(plugins: Field) -> Iterator[Finding]:
    if _is_switched_on(plugins["pytorch"], "wait-master-enabled"):
        problem = "the workers wait for the master's port, which the gate would keep closed"
        fix = "remove --wait-master-enabled, and use muster/leader-first with muster/master-port"
        yield Finding(plugins["pytorch"], problem, fix, Reason.WAITS_FOR_PEER)


def _policies(spec: Field, tasks: dict[str, Field]) -> list[Field]:
    return [policy for owner in (spec, *tasks.values()) for policy in owner["policies"]]


def _is_on_failure(policy: Field) -> bool:
    return bool({"*", "PodFailed"} & {policy["event"].text(), *policy["events"].texts()})


def _retry_actions(spec: Field, tasks: dict[str, Field]) -> set[str]:
    actions = (each["action"].text() for each in _policies(spec, tasks) if _is_on_failure(each))
    return {action for action in actions if action.startswith("Restart")}


def _restart_findings(
    spec: Field, tasks: dict[str, Field], restarts: Restarts
) -> Iterator[Finding]:
    actions = _retry_actions(spec, tasks)
    if restarts.is_new and actions - {"RestartJob"}:  # each pod's restart counts as one retry
        least = (spec["maxRetry"].number(0) or 3) * restarts.group_size
        yield from raised_limit(spec["maxRetry"], 3, least)
    for policy in _policies(spec, tasks):
        code, ends = policy["exitCode"].number(0), not policy["action"].text().startswith("Restart")
        if ends and code == PEER_FAILED:
            problem = f"a pod whose peer failed exits {code}, so this would end the job"
            yield Finding(policy, problem, "remove it, unless you want that", fatal=False)
        elif ends and code and code not in restarts.fatal_exit_codes | _LOST:
            problem = f"under --restarts, exit {code} is retried before Volcano sees it"
            yield Finding(policy, problem, "add that to --fatal-exit-codes", fatal=False)
    for task in tasks.values():
        yield from _ending_findings(spec, task, restarts.fatal_exit_codes)


def _ending_findings(spec: Field, task: Field, codes: frozenset[int]) -> Iterator[Finding]:
    """Volcano sees an exit code only once a pod has failed. A task's first match decides."""
    policies, pod = task["policies"], task["template"]["spec"]
    if codes and len(pod["containers"].value) > 1:
        problem = "Volcano reads one container's exit code, so a fatal one may not end the job"
        yield Finding(pod["containers"], problem, "make the others native sidecars", fatal=False)
        codes = frozenset()
    is_handled, last = any(map(_is_on_failure, [*policies, *spec["policies"]])), []
    if pod["restartPolicy"].text() == "Never" and not is_handled:
        # Nothing replaces a lost pod, so its peers would wait for it until their deadline.
        codes |= _LOST - {each["exitCode"].number(0) for each in spec["policies"]}
    elif pod["restartPolicy"].text() != "Never" and codes:
        yield wrong_value(pod["restartPolicy"], "a fatal exit code could not end the job", "Never")
        if not is_handled:
            last = [{"event": "PodFailed", "action": "RestartJob"}]  # in place of the kubelet's
    listed = {each["exitCode"].number(0) for each in policies}
    first = [{"exitCode": code, "action": "TerminateJob"} for code in sorted(codes - listed)]
    if first or last:
        problem = "a lost pod or a fatal exit code would not end the job"
        yield wrong_value(policies, problem, [*first, *(policies.value or []), *last])


def _has_service(plugins: Field) -> bool:
    return any(name in plugins.mapping() for name in ("svc", *_IMPLY_SVC))


def _is_switched_on(arguments: Field, flag: str) -> bool:
    given = [each.lstrip("-").partition("=") for each in arguments.texts()]
    values = [value for name, _, value in given if name == flag]
    return bool(values) and values[-1].lower() in ("", "true", "t", "1")


def _plugin_findings(plugins: Field) -> Iterator[Finding]:
    if not _has_service(plugins):
        # By default the plugin would also fence the pods in.
        arguments = [f"{_PUBLISH}=true", "--disable-network-policy=true"]
        problem = "without this plugin the pods have no DNS names"
        yield wrong_value(plugins["svc"], problem, arguments, "added, so that the pods have names")


def _publish_findings(plugins: Field) -> Iterator[Finding]:
    if _has_service(plugins) and not _is_switched_on(plugins["svc"], _PUBLISH[2:]):
        others = [each for each in plugins["svc"].texts() if _PUBLISH[1:] not in each]
        problem = "pods at the gate are not Ready, so get no DNS names"
        yield wrong_value(plugins["svc"], problem, [f"{_PUBLISH}=true", *others])
