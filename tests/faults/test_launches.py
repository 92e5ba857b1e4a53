"""Seeded launches under faults. MUSTER_TEST_LAUNCHES=300 gives the long form."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

LAUNCHES = int(os.environ.get("MUSTER_TEST_LAUNCHES", 12))
CAN_PARTITION = os.geteuid() == 0 and all(map(shutil.which, ["nft", "ip", "unshare", "setpriv"]))
OWN_NETWORK = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@" --partitions', "sh"]


@pytest.mark.faults
@pytest.mark.timeout(400)
@pytest.mark.parametrize("seed", range(LAUNCHES))
@pytest.mark.parametrize("kind", ["launch", "restart_launch"])
def test_every_promise_holds_with_real_processes(kind, seed):
    command = [sys.executable, "-m", f"tests.faults.{kind}", str(seed)]

    launch = subprocess.run(
        OWN_NETWORK * CAN_PARTITION + command,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )

    assert launch.returncode == 0, f"seed {seed}:\n{launch.stdout}\n{launch.stderr}"
