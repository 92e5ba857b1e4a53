import pytest

from sidecar.core import preflight
from sidecar.messages.waiter import Command


@pytest.mark.parametrize(
    ("line", "program"),
    [
        ('curl -H "token: hunter2" http://registry', "curl"),
        ("TOKEN=hunter2 /opt/bin/ping-db|cat", "ping-db"),
        ('TOKEN="a hunter2 b" curl', "sh"),
        ("TOKEN=$(echo hunter2 ) curl", "sh"),
        ("TOKEN=hunter2; curl", "sh"),
    ],
)
def test_other_pods_learn_only_a_checks_number_and_program(line, program):
    checks = ["--check true", f"--check {line}", f"--agree {line}"]

    told = Command("w").with_results(checks, {})

    assert [each.subject for each in told.unmet][1:] == [
        f"--check 2 ({program})",
        f"--agree 1 ({program})",
    ]
    assert "hunter2" not in repr(told)


def test_ranks_compare_the_same_command_whatever_its_number():
    def digests(**outputs):
        results = {f"--agree cat {name}": ("", digest) for name, digest in outputs.items()}
        return Command("w").with_results(list(results), results).digests

    disputes = preflight.disputes({0: digests(a="aa", b="bb"), 1: digests(b="bb", a="cc")})

    assert [(name[:15], sides) for name, sides in disputes.items()] == [
        ("--agree 1 (cat)", [[0], [1]])
    ]
