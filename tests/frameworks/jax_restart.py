"""The time from a JAX exception to the restart: `python -m tests.frameworks.jax_restart`."""

import time

from tests.frameworks.recipes import FRAMEWORKS
from tests.frameworks.training import prepared
from tests.rig.job import eventually

GRACE, PODS = 10, 3

script = 'touch "started-$MUSTER_ATTEMPT-$NODE_RANK"\n' + FRAMEWORKS["jax"].script
with prepared("jax", PODS, script=script) as training:
    training.start("--diagnose", "--restarts", PODS, "--stop-grace", GRACE)
    for attempt in range(PODS):
        training.train(100, attempt)  # Muster pauses between attempts that fail within 10 s.
        training.start_fault("exception", attempt)
        raised = time.monotonic()
        for pod in range(PODS):
            eventually((training.directory / f"started-{attempt + 1}-{pod}").exists, 400)
        took = time.monotonic() - raised
        print(f"Rank {attempt} raised. All restarted in {took:.1f} s; the target is {GRACE + 5} s.")
        print("   ", training.group()["failures"][-1]["what"], flush=True)
