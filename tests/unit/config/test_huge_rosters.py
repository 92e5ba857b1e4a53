"""A short text that stands for gigabytes of names is refused before any of them is made."""

import tracemalloc

import pytest

from tests.unit.config.pods import refusal

LONG, MOST = "n" * 120_000, "16384"


@pytest.mark.parametrize(
    ("options", "env"),
    [
        ({}, {"SLURM_JOB_NODELIST": f"{LONG}[1-{MOST}]"}),
        ({}, {"SLURM_JOB_NODELIST": "n" + "[1]" * 40_000}),
        ({"peers": f"{LONG}{{1..{MOST}}}"}, {}),
        ({"peers": "n" + "{1..1}" * 20_000}, {}),
        ({"peers": LONG + "{rank}", "size": MOST}, {}),
        ({"peers": "{rank}" * 20_000, "size": MOST}, {}),
        ({}, {"LWS_LEADER_ADDRESS": f"a.{LONG}", "LWS_GROUP_SIZE": MOST}),
        ({}, {"PET_MASTER_ADDR": f"a-0.{LONG}", "PET_NNODES": MOST}),
        ({}, {"MASTER_ADDR": f"{LONG}-master-0", "PET_NNODES": MOST}),
    ],
)
def test_a_name_that_is_too_long_is_not_multiplied(options, env):
    refusal()  # so that the imports are not counted
    tracemalloc.start()
    try:
        message = refusal(env=env, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert "DNS allows 253" in message
    assert peak < 8 << 20
