"""`--require` URLs: what they mean, and that no message shows their credentials."""

import base64
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.config.requirements import parse_requirement, parse_requirements
from sidecar.errors import ConfigError


def shown(url):
    """All that anyone gets to see of `url`, whether it is valid or not."""
    try:
        return repr(parse_requirement(url))
    except ConfigError as error:
        return str(error)


@pytest.mark.parametrize(
    ("url", "meaning"),
    [
        ("dns://DB.ml", ("dns", "db.ml", 0, 1, "")),
        ("dns://db?count=3", ("dns", "db", 0, 3, "")),
        ("tcp://[::1]:5432", ("tcp", "::1", 5432, 1, "")),
        ("HTTP://web", ("http", "web", 80, 1, "/")),
        ("https://web:8443/a b?c=d#e", ("https", "web", 8443, 1, "/a%20b?c=d")),
        ("file:///data/a%20b", ("file", "", 0, 1, "/data/a b")),
        ("dask://scheduler?workers=8", ("dask", "scheduler", 8787, 8, "")),
        ("dask://scheduler:80/prefix/?workers=0", ("dask", "scheduler", 80, 0, "/prefix")),
        ("dask+file:///s.json?workers=8", ("dask+file", "", 0, 8, "/s.json")),
    ],
)
def test_meaning(url, meaning):
    wanted = parse_requirement(url)

    assert (wanted.kind, wanted.host, wanted.port, wanted.count, wanted.path) == meaning


@pytest.mark.parametrize(
    "url",
    [
        *("db:5432", "redis://db", "tcp://db", "tcp://db:0", "tcp://db:1/x", "dns://10.0.0.1"),
        *("dns://db?count=0", "dns://db?cuont=2", "file://data/x", "file:///a%00", "http://"),
        *("dask://scheduler", "dask+file:///s.json", "http://web/\x1b"),
    ],
)
def test_a_bad_url_is_refused_with_the_right_form(url):
    with pytest.raises(ConfigError, match=r"^--require: .*; (write|start it with) .*://"):
        parse_requirement(url)


def test_repeats_count_once_and_the_rest_are_capped():
    assert len(parse_requirements(["dns://a"] * 20)) == 1
    with pytest.raises(ConfigError, match="at most 16"):
        parse_requirements([f"dns://a{number}" for number in range(17)])


@given(st.text(max_size=8), st.text(max_size=8))
def test_any_encoded_password_reaches_the_header(user, password):
    wanted = parse_requirement(f"http://{quote(user, safe='')}:{quote(password, safe='')}@web/")

    assert base64.b64decode(wanted.authorization.split()[1]).decode() == f"{user}:{password}"
    assert (wanted.label, wanted.url) == ("http://web", "http://***@web/")


def test_other_pods_are_told_no_path():
    urls = [
        "https://hooks.example/T0/sesame",
        "https://hooks.example/b",
        "dask://s/sesame?workers=2",
    ]

    labels = [wanted.label for wanted in parse_requirements(urls)]

    assert labels == ["https://hooks.example", "#2 https://hooks.example", "dask://s?workers=2"]


punctuation = st.text("/?#@:=&%[] a1", max_size=3)


@settings(max_examples=400)
@given(
    st.sampled_from(["http://", "https://", "tcp://", "dask://", "redis://", ""]),
    st.sampled_from(["user:{}@web/x", "t{}@web", "web/x?token={}", "web?a=1&sig={}"]),
    st.text("/?#@:=% a1", max_size=3),
    punctuation,
)
def test_no_secret_is_shown_however_badly_it_is_quoted(scheme, place, before, after):
    assert "sesame" not in shown(scheme + place.format(f"{before}sesame{after}"))


@given(
    st.sampled_from(["dns", "tcp", "http", "file", "dask", "dask+file"]),
    st.lists(st.sampled_from([*"/:@?#%[]a1.\n\udcff", "?workers=1"])).map("".join) | st.text(),
)
def test_any_text_gives_one_short_line(scheme, rest):
    line = shown(f"{scheme}://{rest}")

    assert line.isprintable()
    assert len(line) < 800
