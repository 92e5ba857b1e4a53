"""Spare nodes, which a twin run may drain, cut off and power off.

MUSTER_TEST_SPARE_NODES names them. Keep them cordoned, so that no other pod runs there.
MUSTER_TEST_NODE_COMMAND is run as `COMMAND off|on|disconnect|connect NODE`.
"""

import fcntl
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.cluster.namespace import until

SPARE_NODES = os.environ.get("MUSTER_TEST_SPARE_NODES", "").split()
COMMAND = os.environ.get("MUSTER_TEST_NODE_COMMAND", "")


def switch(action, node):
    subprocess.run([COMMAND, action, node], check=True, timeout=240)


def is_healthy(node):
    is_ready = any(
        (each["type"], each["status"]) == ("Ready", "True") for each in node["status"]["conditions"]
    )
    return is_ready and all(
        each["effect"] != "NoExecute" for each in node["spec"].get("taints", [])
    )


def ordinary_node(namespace):
    return next(
        node["metadata"]["name"]
        for node in namespace.get("nodes")["items"]
        if is_healthy(node)
        and not node["spec"].get("taints")
        and node["metadata"]["name"] not in SPARE_NODES
    )


@contextmanager
def spare_node(namespace):
    """One that no other test process is using. It is healthy again afterwards."""
    while True:
        for node in SPARE_NODES:
            with (Path(tempfile.gettempdir()) / f"muster-test-{node}.lock").open("w") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                try:
                    yield node
                finally:
                    switch("on", node)
                    switch("connect", node)
                    until(lambda n=node: is_healthy(namespace.get("node", n)), f"{node} to recover")
                return
        time.sleep(1)
