"""The chart's values for restarts and preflight."""

import pytest

from tests.chart import test_chart
from tests.chart.test_chart import TRAINER, render, template
from tests.unit.manifests.command import pod_spec, variables_of

pytestmark = test_chart.pytestmark


def test_a_job_that_would_not_retry_keeps_its_policy():
    spec = render(trainer=TRAINER, muster={"restarts": 3, "fatalExitCodes": [2]})["Job"]["spec"]

    assert spec["backoffLimit"] == 0
    assert not spec.keys() & {"podFailurePolicy", "backoffLimitPerIndex"}


@pytest.mark.parametrize(("gpus", "restarts"), [(0, "3"), (1, None)])
def test_only_a_second_container_that_holds_a_gpu_costs_the_restarts(gpus, restarts):
    second = {"name": "b", "image": "other", "resources": {"limits": {"nvidia.com/gpu": gpus}}}

    job = render(trainer=TRAINER, pod={"spec": {"containers": [second]}}, muster={"restarts": 3})

    assert variables_of(job["Job"]).get("MUSTER_RESTARTS") == restarts


def test_zero_is_a_setting_and_a_bare_off_is_not_false():
    job = render(muster={"restarts": 0, "stopGrace": 0, "preflight": False})["Job"]

    found = variables_of(job)
    assert [found[f"MUSTER_{n}"] for n in ("RESTARTS", "STOP_GRACE", "PREFLIGHT")] == [
        "0",
        "0",
        "off",
    ]
    assert pod_spec(job)["containers"][0]["command"][0] == "/run/muster/wait"


@pytest.mark.parametrize(
    ("values", "told"),
    [
        ({"trainer": {"image": "x"}}, "no command"),
        ({"trainer": {"image": "x"}, "muster": {"checks": ["true"]}}, "without muster.checks"),
        ({"trainer": TRAINER, "muster": {"restarts": 0, "gate": "probe"}}, "the probe gate leaves"),
    ],
)
def test_an_option_that_cannot_be_had_gets_one_warning(values, told):
    result = template(values)

    (warning,) = (line for line in result.stdout.splitlines() if "WARNING" in line)
    assert told in warning


@pytest.mark.parametrize(("diagnose", "program"), [(None, "/run/muster/wait"), (False, "torchrun")])
def test_the_trainer_is_watched_unless_that_is_turned_off(diagnose, program):
    values = {"trainer": TRAINER, "muster": {"diagnose": diagnose}}

    spec = pod_spec(render(**values)["Job"])

    assert spec["containers"][0]["command"][0] == program
    assert spec["initContainers"][-1]["image"] == TRAINER["image"]
    assert "WARNING" not in template(values).stdout


@pytest.mark.parametrize(
    ("muster", "trainer", "told"),
    [
        ({"restarts": -1}, {}, "restarts"),
        ({"fatalExitCodes": [2]}, {}, "set that too"),
        ({"restarts": 1, "fatalExitCodes": ["9-300"]}, {}, "not a failure's exit code"),
        ({"checks": ["a\nb"]}, {}, "must be one line"),
        ({"progressFile": "step"}, {}, "set that too"),
        ({"onStall": "restart", "stallAfter": 60}, {}, "set both"),
    ],
)
def test_a_bad_value_is_named(muster, trainer, told):
    result = template({"muster": muster, "trainer": TRAINER | trainer})

    assert (result.returncode, result.stdout) == (1, "")
    assert told in result.stderr
