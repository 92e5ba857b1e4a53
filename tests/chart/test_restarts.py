"""The chart's values for restarts and preflight."""

import pytest

from tests.chart import test_chart
from tests.chart.test_chart import KINDS, TRAINER, render, template, without_muster
from tests.unit.manifests.command import inject, lint, pod_spec, variables_of

pytestmark = test_chart.pytestmark

CHECKS = ["""test "$(nvidia-smi -L | wc -l)" = 8 # it's: {{a}}""", "echo $$ <b> & '\\n'"]
VALUES = {
    "restarts": 3,
    "fatalExitCodes": [2, "64-78"],
    "stopGrace": 2.5,
    "preflight": "strict",
    "checks": CHECKS,
    "agree": ["id -u"],
    "checkTimeout": 300,
    "expectPorts": [8000, 8001],
}
FLAGS = [
    *["--restarts", "3", "--fatal-exit-codes", "2,64-78", "--stop-grace", "2.5"],
    *["--preflight", "strict", "--check", CHECKS[0], "--check", CHECKS[1], "--agree", "id -u"],
    *["--check-timeout", "300", "--expect-port", "8000", "--expect-port", "8001"],
]
OWN_RULE = {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [42, 143]}}
RESTART_RULE = {"action": "Restart", "exitCodes": {"operator": "In", "values": [42]}}
IN_PLACE = {"spec": {"restartPolicy": "OnFailure", "terminationGracePeriodSeconds": 90}}


def own(**spec):
    return {"workload": {"spec": spec}}


@pytest.mark.parametrize(
    ("muster", "flags"), [(VALUES, FLAGS), ({"restarts": 7}, ["--restarts", "7"])]
)
@pytest.mark.parametrize(
    "values",
    [
        *({"kind": kind} for kind in KINDS),
        {"size": 1},
        {"pod": IN_PLACE},
        {"pod": IN_PLACE} | own(backoffLimit=2),
        {"trainer": TRAINER | {"restartPolicy": "Never", "restartPolicyRules": [RESTART_RULE]}},
        own(backoffLimit=9),
        own(backoffLimitPerIndex=0),
        own(backoffLimitPerIndex=1, podFailurePolicy={"rules": [OWN_RULE]}),
        {"kind": "JobSet"} | own(failurePolicy={"maxRestarts": 2}),
    ],
)
def test_the_chart_makes_what_inject_would(values, muster, flags):
    kind, values = values.get("kind", "Job"), {"trainer": TRAINER} | values
    plain = without_muster(render(muster={"gate": "exec"}, **values)[kind])

    rendered = render(muster=muster, **values)

    assert inject(plain, *flags).objects[0] == rendered[kind]
    assert lint(list(rendered.values())).out == ""


def test_zero_is_a_setting_and_a_bare_off_is_not_false():
    job = render(muster={"restarts": 0, "stopGrace": 0, "preflight": False})["Job"]

    found = variables_of(job)
    assert [found[f"MUSTER_{n}"] for n in ("RESTARTS", "STOP_GRACE", "PREFLIGHT")] == [
        "0",
        "0",
        "off",
    ]
    assert "/run/muster/muster-wait.py" in pod_spec(job)["containers"][0]["command"]


@pytest.mark.parametrize(
    ("muster", "trainer", "told"),
    [
        ({"restarts": -1}, {}, "restarts"),
        ({"restarts": 1, "gate": "init"}, {}, "muster.restarts: needs the exec gate"),
        ({"agree": ["id"], "gate": "probe"}, {}, "muster.agree: needs the exec gate"),
        ({"fatalExitCodes": [2]}, {}, "set that too"),
        ({"restarts": 1, "fatalExitCodes": ["9-300"]}, {}, "not a failure's exit code"),
        ({"checks": ["a\nb"]}, {}, "must be one line"),
    ],
)
def test_a_bad_value_is_named(muster, trainer, told):
    result = template({"muster": muster, "trainer": TRAINER | trainer})

    assert (result.returncode, result.stdout) == (1, "")
    assert told in result.stderr


@pytest.mark.parametrize(
    "trainer", [{"command": ["bash", "fit.sh"]}, {"command": ["/fit"]}, {"args": ["fit"]}]
)
def test_the_chart_and_inject_treat_a_trainer_that_may_have_no_python_alike(trainer):
    trainer |= {"image": "example.com/trainer:1"}
    stalls = {"diagnose": True, "stallAfter": 90, "progressFile": "/p", "onStall": "restart"}
    flags = ["--diagnose", "--stall-after", "90", "--progress-file", "/p", "--on-stall", "restart"]
    plain = without_muster(render(trainer=trainer)["Job"])

    job = render(trainer=trainer, muster={"restarts": 3} | stalls)["Job"]

    injected = inject(plain, "--restarts", "3", *flags).objects[0]
    for each in (job, injected):  # the chart itself names the leader only without the exec gate
        del pod_spec(each)["containers"][0]["env"]
    assert injected == job
