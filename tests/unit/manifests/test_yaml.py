"""The in-place YAML editor, against the reader and writer that PyYAML has in pure Python."""

import copy

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.manifests.field import Document, Field
from sidecar.manifests.read import quantity
from sidecar.manifests.yaml import spelling, tree
from sidecar.manifests.yaml.splice import splice

KEYS = st.sampled_from(["name", "a", "b", "c", "d/e"])
SCALARS = st.none() | st.integers(-9, 9) | st.sampled_from([True, "on", "7", "a: b", "x\nz\n", ""])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=10
)
MAPPINGS = st.dictionaries(KEYS, VALUES, min_size=1)


def edited(value, data):
    """`value` with a few things added, dropped or replaced, at any depth."""
    choice = data.draw(st.integers(0, 9))
    if choice == 0:
        return data.draw(VALUES)
    if isinstance(value, dict):
        kept = {key: edited(item, data) for key, item in list(value.items())[choice == 1 :]}
        return kept | (data.draw(MAPPINGS) if choice == 2 else {})
    if isinstance(value, list):
        items = [edited(item, data) for item in value[choice == 1 :]]
        if choice in (2, 3):
            items.insert(data.draw(st.integers(0, len(items))), data.draw(VALUES))
        return items
    return value


@settings(max_examples=150)
@given(MAPPINGS, st.sampled_from([False, None, True]), st.sampled_from([2, 4]), st.data())
def test_an_edited_document_means_what_was_wanted(value, flow, indent, data):
    document = {"first": value, "alias": value, "last": copy.deepcopy(value)}
    text = yaml.safe_dump(document, default_flow_style=flow, indent=indent, sort_keys=False)
    (root,) = tree.parse(text)
    wanted = {key: edited(item, data) for key, item in document.items()}

    assert root.value == document
    assert yaml.safe_load(splice(text, [(root, wanted)])) == wanted


@given(st.text())
def test_any_text_is_written_as_text(text):
    written = spelling.block({"key": [text], "other": text})

    assert yaml.safe_load(written) == {"key": [text], "other": text}
    assert next(tree.parse(written)).value == {"key": [text], "other": text}


@pytest.mark.parametrize(
    ("text", "value"),
    [("yes", True), ("Off", False), ("~", None), ("0644", 420), ("1_000", 1000), ("None", "None")],
)
def test_plain_scalars_mean_what_they_do_to_kubernetes(text, value):
    assert spelling.read_plain(text) == value


@given(st.integers(0, 10**9))
def test_quantities_agree_across_units(number):
    def amount(value):
        return quantity.amount(Field(Document("test", 1, value)))

    assert amount(f"{number * 1000}m") == amount(number) == number
    assert amount(f"{number}Gi") == amount(f"{number * 1024}Mi")
    assert amount(f"{number}e3") == amount(f"{number}k")
