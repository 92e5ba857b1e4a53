import ast
from collections import Counter

from sidecar.wait_client.bundle import one_file


def test_its_modules_define_no_name_twice_and_import_nothing_of_ours():
    tree = ast.parse(one_file(), feature_version=(3, 6))

    names = Counter(node.name for node in tree.body if hasattr(node, "name"))
    targets = [target for node in tree.body for target in getattr(node, "targets", ())]
    names.update(n.id for target in targets for n in ast.walk(target) if isinstance(n, ast.Name))

    assert [name for name, count in names.items() if count > 1] == []
    assert "from sidecar" not in one_file()
