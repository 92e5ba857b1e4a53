"""How `muster inject` grows with its input: python -m tests.bench.manifests"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

JOB = (Path(__file__).parents[1] / "unit/manifests/workloads/job.yaml").read_text()
SERVICE = """\
apiVersion: v1
kind: Service
metadata: {name: train}
spec: {clusterIP: None, selector: {job-name: train}}
"""


def jobs(count):
    pair = f"{JOB}---\n{SERVICE}---\n".replace(": train", ": train-@")
    return "".join(pair.replace("train-@er", "trainer").replace("@", str(n)) for n in range(count))


def cost(text):
    """Processor seconds and peak MiB of one run."""
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(text)
        file.flush()
        command = [sys.executable, "-m", "sidecar", "inject", "--image", "muster", file.name]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    for count in (100, 1000):
        runs = [cost(jobs(count)) for _ in range(3)]
        seconds, memory = map(statistics.median, zip(*runs, strict=True))
        print(f"{count:5} Jobs with their Services: {seconds:5.2f} s of CPU, {memory:4.0f} MiB")


if __name__ == "__main__":
    main()
