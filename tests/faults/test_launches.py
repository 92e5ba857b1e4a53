"""Seeded launches under faults. MUSTER_TEST_LAUNCHES=300 gives the long form."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

LAUNCHES = int(os.environ.get("MUSTER_TEST_LAUNCHES", 12))
BATCHES = 4
CAN_PARTITION = os.geteuid() == 0 and all(map(shutil.which, ["nft", "ip", "unshare", "setpriv"]))
OWN_NETWORK = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@" --partitions', "sh"]


@pytest.mark.faults
@pytest.mark.timeout(400 + 30 * LAUNCHES)
@pytest.mark.parametrize("first", range(BATCHES))
@pytest.mark.parametrize("kind", ["start", "restart"])
def test_every_promise_holds_with_real_processes(kind, first):
    seeds = map(str, range(first, LAUNCHES, BATCHES))

    launches = subprocess.run(
        OWN_NETWORK * CAN_PARTITION + [sys.executable, "-m", "tests.faults", kind, *seeds],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )

    assert launches.returncode == 0, launches.stdout.rpartition("== ")[2] + launches.stderr
