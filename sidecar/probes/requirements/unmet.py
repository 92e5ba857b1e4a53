"""How a check says "not yet"."""


class Unmet(Exception):
    """The message is shown to every pod in the group, so it holds no credentials."""
