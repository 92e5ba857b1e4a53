"""How Kubernetes spells plain data, which is YAML 1.1: `yes` is true and `0644` is octal."""

import json
import re

_WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "~ null"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0x[0-9a-fA-F]+|0o?[0-7]+|0b[01]+|0|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?")
_NEEDS_NO_QUOTES = re.compile(r"([A-Za-z/]|--[a-z])[A-Za-z0-9_./-]*|[0-9]+(m|Mi)")
_WIDTH = 100


def read_plain(text: str) -> object:
    """The value of a scalar written without quotes."""
    if text in _WORDS:
        return _WORDS[text]
    if len(text) > 100 or text.startswith("_"):
        return text
    digits = text.replace("_", "")
    if _INTEGER.fullmatch(digits):
        return int(digits, 8 if re.fullmatch(r"[-+]?0[0-7]+", digits) else 0)
    return float(digits) if _FLOAT.fullmatch(digits) else text


def scalar(value: object) -> str:
    """A spelling that means the same in block and flow style, in YAML 1.1 and 1.2."""
    if isinstance(value, str) and _NEEDS_NO_QUOTES.fullmatch(value) and value not in _WORDS:
        return value
    quoted = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in quoted)


def flow(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{scalar(k)}: {flow(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    return scalar(value)


def block(value: object, column: int = 0) -> str:
    """Whole lines, indented to `column`."""
    margin = " " * column
    if isinstance(value, dict) and value:
        return "".join(
            f"{margin}{scalar(key)}:{after_key(item, column)}\n" for key, item in value.items()
        )
    if isinstance(value, list) and value:
        return "".join(f"{margin}- {block(item, column + 2).lstrip(' ')}" for item in value)
    return f"{margin}{flow(value)}\n"


def after_key(value: object, column: int) -> str:
    """What follows the colon of a key that stands at `column`."""
    if not value or not isinstance(value, dict | list) or _is_short_list(value, column):
        return " " + flow(value)
    return "\n" + block(value, column + 2).removesuffix("\n")


def _is_short_list(value: object, column: int) -> bool:
    return (
        isinstance(value, list)
        and not any(isinstance(item, dict | list) for item in value)
        and column + len(flow(value)) < _WIDTH - 10
    )
