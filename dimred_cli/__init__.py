"""Dimensionality reduction with PCA and the GPLVM family."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dimred_cli.estimators.reducers import GPLVM, PCA, load

    __version__: str

__all__ = ["GPLVM", "PCA", "__version__", "load"]


def __getattr__(name: str) -> Any:
    """Import on first use: every command passes through this file, and scikit-learn takes a second."""
    if name == "__version__":
        from importlib.metadata import version

        return version("dimred")
    if name in __all__:
        from dimred_cli.estimators import reducers

        return getattr(reducers, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
