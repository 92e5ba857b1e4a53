"""The one error that reaches users as a message and exit code 2."""


class ConfigError(Exception):
    """Bad input. The message names the thing, the cause and the fix."""
