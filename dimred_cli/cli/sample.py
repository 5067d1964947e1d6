"""``dimred sample``."""


def sample() -> None:
    """Not built yet."""
    raise NotImplementedError
