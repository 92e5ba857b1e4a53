"""The chart's values against the table of options."""

import pytest

from tests.chart import test_chart
from tests.chart.test_chart import TRAINER, render, template, without_muster
from tests.unit.manifests.command import inject

pytestmark = test_chart.pytestmark


@pytest.mark.parametrize(
    ("values", "flags"),
    [
        ({"diagnose": True}, "--diagnose"),
        (
            {"stallAfter": 90, "progressFile": "/$(a)", "onStall": "restart", "restarts": 1},
            "--stall-after 90 --progress-file /$(a) --on-stall restart --restarts 1",
        ),
    ],
)
def test_the_values_for_stalls_do_what_their_flags_do(values, flags):
    plain = without_muster(render(trainer=TRAINER, muster={"gate": "exec"})["Job"])

    assert inject(plain, *flags.split()).objects[0] == render(trainer=TRAINER, muster=values)["Job"]


@pytest.mark.parametrize(
    ("values", "told"),
    [
        ({"diagnose": True, "gate": "init"}, "muster.diagnose: needs the exec gate"),
        ({"progressFile": "step"}, "set that too"),
        ({"onStall": "restart", "stallAfter": 60}, "set both"),
    ],
)
def test_values_that_need_another_say_so(values, told):
    assert told in template({"muster": values, "trainer": TRAINER}).stderr
