"""``dimred explore``."""


def explore() -> None:
    """Not built yet."""
    raise NotImplementedError
