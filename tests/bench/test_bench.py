"""The benchmarks are too slow for every change, so this notices when one no longer loads."""

import subprocess
import sys
from pathlib import Path


def test_the_benchmarks_load_and_name_their_parts():
    command = [sys.executable, "-m", "tests.bench", "nothing"]

    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)

    assert run.returncode == 2, run.stderr
    assert "no part is called nothing; choose from: launch" in run.stderr
