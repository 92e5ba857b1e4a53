"""Runs `inject` over a folder of public manifests, and checks that it harms none of them.

It reads the results with PyYAML and its own rules, so a clean `lint` is not its only proof.
"""

import sys
from pathlib import Path

import yaml

from tests.unit.manifests.command import IMAGE, WAIT, lint, muster, templates

LEAST_GATED = 65
LEAST_WATCHED = 0.7  # of the files that are gated, with no option
# The post-renderer, like the injector, is not asked for any one workload, and so needs evidence.
RUNS = (["inject"], ["inject", "--restarts", "3"], ["postrender"])
LIMITS = ("backoffLimit", "backoffLimitPerIndex", "maxRestarts", "maxRetry")
POLICIES = ("policies", "failurePolicy", "elasticPolicy")
# Volcano replaces no pod that is killed or evicted, so --restarts ends such a job.
ON_A_LOST_POD = [{"exitCode": code, "action": "TerminateJob"} for code in (137, 143)]


def asked(containers):
    resources = [each.get("resources") or {} for each in containers]
    return {
        name for r in resources for side in ("requests", "limits") for name in r.get(side) or {}
    }


def harms_to_pod(before, after, trainjobs, run):
    added = [c for c in after.get("initContainers") or [] if c["name"].startswith("muster")]
    own = (before.get("initContainers") or []) + before["containers"]
    if asked(added) - asked(own + trainjobs):
        yield "asks for a resource that the pod does not"
    for key in ("runAsUser", "seccompProfile"):
        if key in str(added) and key not in str(before):
            yield f"picks a {key}"
    for old, new in zip(before["containers"], after["containers"], strict=True):
        command = old.get("command") or []
        kept = (new.get("command") or [])[-len(command) :] if command else new.get("command") or []
        ignored = {"command": None, "volumeMounts": None}
        if "--restarts" in run and WAIT in str(new.get("livenessProbe")):
            ignored["livenessProbe"] = None
        if kept != command or old | ignored != new | ignored:
            yield f"changes the container {old['name']}"


def tightened(old, new):
    """Retry policies that are stricter than they were, anywhere in an object."""
    if isinstance(old, list) and isinstance(new, list):
        for pair in zip(old, new, strict=False):
            yield from tightened(*pair)
    elif isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key in LIMITS and new.get(key, -1) < value:
                yield f"lowers {key}"
            elif (
                key in POLICIES
                and new.get(key) != value
                and new.get(key) != [*ON_A_LOST_POD, *value]
            ):
                yield f"changes {key}"
            elif key == "restartPolicy" and new.get(key) != value:
                yield f"changes restartPolicy from {value}"
            else:
                yield from tightened(value, new.get(key))
        if "podFailurePolicy" in new.keys() - old.keys():
            yield "adds a podFailurePolicy"


def is_watched(objects):
    """Whether every gated pod has a trainer under the waiter, whose command nothing replaces."""
    trainers = [each["spec"].get("trainer", {}) for each in objects if each["kind"] == "TrainJob"]
    pods = [each["spec"] for each in templates(objects) if "muster-state" in str(each)]
    return not any("command" in each for each in trainers) and all(
        any((each.get("command") or [""])[0] == WAIT for each in pod["containers"]) for pod in pods
    )


def harms(text, result, run):
    if result.code:
        yield f"exits {result.code}: {result.err}"
        return
    if not result.err and run != ["postrender"]:
        yield "says nothing"
    if "muster-state" not in result.out:
        if result.out != text:
            yield "gates nothing, yet changes the file"
        return
    # kubectl too ends the last line, which matters to a `|` scalar there.
    objects = [each for each in yaml.safe_load_all(text.removesuffix("\n") + "\n") if each]
    trainers = [each["spec"].get("trainer", {}) for each in objects if each["kind"] == "TrainJob"]
    trainjobs = [{"resources": each.get("resourcesPerNode")} for each in trainers]
    for old, new in zip(templates(objects), templates(result.objects), strict=True):
        yield from harms_to_pod(old["spec"], new["spec"], trainjobs, run)
    for added in result.objects[len(objects) :]:
        if not added["metadata"]["name"].startswith("muster-"):
            yield "prints a Service whose name the user chose"
    yield from tightened(objects, result.objects)
    if muster(result.out, *run, "--image", IMAGE).out != result.out:
        yield "a second run changes it"
    yield from lint(result.out).out.splitlines()


def main(folder):
    files, faults, gated = sorted(Path(folder).glob("*.y*ml")), [], {}
    for run in RUNS:
        name, watched = " ".join(run), 0
        gated[name] = set()
        for path in files:
            text = path.read_bytes().decode()
            result = muster(text, *run, "--image", IMAGE)
            faults += [f"{name}: {path.name}: {harm}" for harm in harms(text, result, run)]
            if "muster-state" in result.out:
                gated[name].add(path.name)
                watched += is_watched(result.objects)
        print(f"{name}: {len(gated[name])} of {len(files)} files gated, {watched} of those watched")
        if watched < LEAST_WATCHED * len(gated[name]) and "--restarts" not in run:
            faults.append(f"{name}: fewer than {LEAST_WATCHED:.0%} are watched")
    if len(gated["inject"]) < LEAST_GATED:
        faults.append(f"inject: fewer than {LEAST_GATED} files are gated")
    lost = gated["inject"] - gated["inject --restarts 3"]
    faults += [f"{name}: --restarts costs it its gate" for name in sorted(lost)]
    print(*faults, f"{len(faults)} faults", sep="\n")
    return bool(faults)


sys.exit(main(sys.argv[1]))
