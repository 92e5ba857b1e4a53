"""The table of options, and the settings that are read through it."""

import pytest

from sidecar.config.options import OPTIONS, OptionError
from tests.unit.config.pods import settings

GROUP = {"peers": "job-{0..2}.svc", "rank": "1"}


def test_watching_for_stalls_implies_the_hook_and_needs_the_command():
    plain, watched = settings(**GROUP), settings(**GROUP, stall_after="90.5", progress_file="step")

    assert (plain.diagnose, plain.stall_after, plain.needs_command) == (True, None, False)
    assert (watched.diagnose, watched.stall_after, watched.command_option) == (
        True,
        90.5,
        "--stall-after",
    )
    assert (watched.progress_file, watched.on_stall) == ("step", "report")


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("diagnose", "false", False),
        ("diagnose", "true", True),
        ("check", "test -d /a b\nid -u\n", ("test -d /a b", "id -u")),
        ("expect-port", "80 81\n82", (80, 81, 82)),
        ("timeout", "0", 0),
    ],
)
def test_an_annotations_text_is_read_as_the_flag_is(name, text, value):
    assert OPTIONS[name].read(text) == value


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("stall-after", "0"),
        ("stall-after", "5m"),
        ("on-stall", "kill"),
        ("progress-file", "a\nb"),
        ("diagnose", "maybe"),
        ("require", "ftp://store"),
        ("timeout", "nan"),
    ],
)
def test_an_error_names_its_option_and_where_that_was_given(name, text):
    with pytest.raises(OptionError, match=r"^line 7: ") as caught:
        OPTIONS[name].read(text, "line 7")

    assert caught.value.name == name
