from pathlib import Path

import pytest

from tests.cluster.namespace import Namespace
from tests.cluster.workloads import IMAGE


def pytest_itemcollected(item):
    if item.path.parent == Path(__file__).parent:
        item.add_marker(pytest.mark.timeout(480))


@pytest.fixture
def namespace():
    if not IMAGE:
        pytest.skip("set MUSTER_TEST_IMAGE to a Muster image that kubectl's cluster can run")
    made = Namespace()
    yield made
    story = made.describe()
    print(story)
    made.close()
    assert "Traceback" not in story
