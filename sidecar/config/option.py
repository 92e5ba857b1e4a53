"""One row of the table of options: how an option is spelled, read and explained."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sidecar.errors import ConfigError
from sidecar.text import plain


class OptionError(ConfigError):
    """An error that knows which option caused it, so that `lint` can point at that line."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


class Option(NamedTuple):
    name: str
    metavar: str  # empty for a switch
    meaning: str
    # Takes the text (a tuple of texts, if the option repeats) and the name to use in an error.
    # Without a parser the value is the text itself.
    parse: Callable[[Any, str], Any] | None = None
    choices: tuple[str, ...] = ()
    default: str | None = None  # as a user would type it
    otherwise: str = ""  # what happens without the option, where `default` does not say it well
    repeats: bool = False
    separator: str = " "  # between the repeats, in a variable or an annotation

    @property
    def flag(self) -> str:
        return f"--{self.name}"

    @property
    def flags(self) -> str:
        """As click declares it. A switch that is on by default can be turned off."""
        return f"{self.flag}/--no-{self.name}" if self.default == "true" else self.flag

    @property
    def key(self) -> str:
        return self.name.replace("-", "_")

    @property
    def variable(self) -> str:
        return f"MUSTER_{self.key.upper()}"

    @property
    def annotation(self) -> str:
        return f"muster/{self.name}"

    @property
    def help(self) -> str:
        repeats = " Repeats." if self.repeats else ""
        default = self.otherwise or self.default
        return self.meaning + repeats + (f" Default: {default}." if default else "")

    def read(self, given: str | Sequence[str] | bool | None, where: str = "") -> Any:
        """The value of a flag as click passes it, or of a variable's or an annotation's text.

        None stands for an option that was not given. An error starts with `where`, or the flag.
        """
        try:
            return self._read(self.default if given is None else given, where or self.flag)
        except ConfigError as error:
            raise OptionError(self.name, str(error)) from None

    def _read(self, given: str | Sequence[str] | bool | None, where: str) -> Any:
        choices = self.choices if self.metavar else ("true", "false")
        if choices and isinstance(given, str) and given not in choices:
            raise ConfigError(f"{where}: {plain(given, 40)!r} is not one of {', '.join(choices)}")
        if not self.metavar:
            return given in (True, "true")
        if self.repeats and isinstance(given, str):
            given = given.splitlines() if self.separator == "\n" else given.split()
        if self.repeats:
            given = given or ()
        return self.parse(given, where) if self.parse and given is not None else given
