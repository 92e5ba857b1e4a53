import re
from pathlib import Path

import pytest

from tests.cluster.namespace import Namespace
from tests.cluster.workloads import IMAGE

# Some trainers raise on purpose, so in their containers only our own frames count.
OUR_TRACEBACK = re.compile(r'\[\S+/muster[\w-]*\] Traceback|File "[^"]*(/muster|/sidecar/)')

MARKERS = [
    "long: left out of `make test-cluster` (make test-cluster-long)",
    "timed: compares times, so only other such tests may share the cluster with it",
    "alone: nothing else may use the cluster meanwhile",
]


def pytest_configure(config):
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)


def pytest_itemcollected(item):
    if item.path.parent == Path(__file__).parent:
        item.add_marker(pytest.mark.timeout(480))


def throwaway_namespace():
    if not IMAGE:
        pytest.skip("set MUSTER_TEST_IMAGE to a Muster image that kubectl's cluster can run")
    made = Namespace()
    yield made
    story = made.describe()
    print(story)
    made.close()
    assert not OUR_TRACEBACK.search(story)


@pytest.fixture
def namespace():
    yield from throwaway_namespace()


@pytest.fixture
def bare():
    """A second namespace, for the twin without Muster."""
    yield from throwaway_namespace()
