"""Input past a limit in docs/limits.md is refused in one line, before anything expands."""

import json
import resource
import subprocess
import sys

import pytest

from tests.unit.manifests.command import IMAGE, inject, load, pod_spec, sidecar_of, trainer_of

# Each is far below the limit on aliases.
ALIASED = "kind: Note\na0: &a0 [x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(5)
)


def many_parts():
    workload = load("jobset")
    part = workload["spec"]["replicatedJobs"][0]
    workload["spec"]["replicatedJobs"] = [part | {"name": f"p{n}"} for n in range(257)]
    return json.dumps(workload)


def many_containers():
    job = load("job")
    pod_spec(job)["containers"] = [trainer_of(job) | {"name": f"c{n}"} for n in range(65)]
    return json.dumps(job)


PAST_A_LIMIT = {
    "is over 32 MiB": lambda: "#" * (33 << 20),
    "300,000 lines, commas": lambda: "#\N{ROCKET}\r\n" + "ab\r\n" * 8_000_000,
    "has over 300,000 lines": lambda: "kind: Note\nitems: [" + "[]," * 2_000_000 + "]",
    "one value is over 3 MiB": lambda: "kind: Note\ntext: |\n" + f"  {'ab ' * 50}\n" * 200_000,
    "expands too far": lambda: "---\n".join([ALIASED] * 100),
    "nested too deeply": lambda: '{"a":' * 200 + "1" + "}" * 200,
    "the limit is 2,000": lambda: json.dumps(load("job")) * 2001,
    "at most 256": many_parts,
    "over 64 containers": many_containers,
}


@pytest.mark.parametrize("told", PAST_A_LIMIT)
def test_it_is_refused_within_512_mib(told):
    result = subprocess.run(
        [sys.executable, "-m", "sidecar", "inject", "--image", IMAGE],
        input=PAST_A_LIMIT[told](),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (512 << 20, 512 << 20)),
    )

    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert told in result.stderr


def test_large_objects_beside_a_workload_pass_through_up_to_the_limit():
    secret = {"apiVersion": "v1", "kind": "Secret", "data": {"key": "A" * 1_000_000}}
    secrets = [secret | {"metadata": {"name": f"s{n}"}} for n in range(33)]

    result = inject(json.dumps({"kind": "List", "items": [*secrets, load("job")]}))

    assert result.code == 0, result.err
    *kept, job, _service = json.loads(result.out)["items"]
    assert kept == secrets
    assert sidecar_of(job)["image"] == IMAGE


def test_variables_that_double_are_not_expanded_without_end():
    job, service = inject(load("job")).objects
    env = [{"name": f"V{n + 1}", "value": f"x$(V{n})$(V{n})"} for n in range(60)]
    sidecar_of(job)["env"] += [{"name": "V0", "value": "x"}, *env]

    assert inject([job, service]).objects == [job, service]
