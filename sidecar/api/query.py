"""Query parameters, read by hand: FastAPI's way costs a quarter of a `/ready` request."""

from urllib.parse import parse_qsl

from fastapi import HTTPException, Request

LONGEST_WAIT = 3600

_TRUTH = {"true": True, "1": True, "false": False, "0": False}


class Query:
    def __init__(self, request: Request) -> None:
        text: str = request.scope["query_string"].decode("latin-1")
        if "%" in text or "+" in text:
            self._values = dict(parse_qsl(text, keep_blank_values=True))
        else:  # nothing to decode, as between sidecars: four times faster
            self._values = dict([pair.partition("=")[::2] for pair in text.split("&")])

    def text(self, name: str) -> str:
        return self._values.get(name, "")[:64]

    def wait(self) -> float:
        """A wait that is longer than the limit is shortened, and not refused."""
        try:
            seconds = float(self._values.get("wait", 0))
        except ValueError:
            seconds = -1
        if not seconds >= 0:
            raise _invalid("wait", "a number of seconds, 0 or more")
        return min(seconds, LONGEST_WAIT)

    def flag(self, name: str) -> bool:
        value = _TRUTH.get(self._values.get(name, "false").lower())
        if value is None:
            raise _invalid(name, "true or false")
        return value

    def choice(self, name: str, *choices: str) -> str:
        value = self._values.get(name, choices[0])
        if value not in choices:
            raise _invalid(name, " or ".join(choices))
        return value

    def rank(self) -> int | None:
        text = self._values.get("rank")
        if text is not None and not (text.isascii() and text.isdigit() and len(text) < 10):
            raise _invalid("rank", "a whole number, 0 or more")
        return None if text is None else int(text)


def _invalid(name: str, expected: str) -> HTTPException:
    return HTTPException(422, f"{name} must be {expected}")
