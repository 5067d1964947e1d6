"""Which options apply to which model, and which cannot go together. No heavy imports: this runs before any work."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from dimred_cli.errors import UsageError
from dimred_cli.kernels.catalog import KERNELS
from dimred_cli.kernels.expression import is_local, parse_kernel
from dimred_cli.options.declare import BAYESIAN_METHODS, LINEAR_METHODS
from dimred_cli.options.settings import MOST_PARTS, SETTINGS, STARTS, Settings
from dimred_cli.options.solvers import SOLVERS, solvers_without
from dimred_cli.wording import flag, listed, suggest

MOST_DIMS = 100

_BAYESIAN = [f"--method {name}" for name in BAYESIAN_METHODS]
_ON_POSITIONS = ["--dynamics", "--back-constraint", "--discriminative", "--prior normal"]


def _solvers_without(trait: str) -> list[str]:
    return [f"--solver {name}" for name in solvers_without(trait)]


# Pairs of parts that do not combine, with the reason.
CLASHES: dict[frozenset[str], str] = {
    frozenset((first, second)): reason
    for first, others, reason in [
        ("--counts", ["--view"], "the columns are modeled together, as components"),
        ("--counts", ["--metric cosine"], "--counts already corrects for depth"),
        ("--back-constraint", _BAYESIAN, "an encoder gives points, not distributions"),
        ("--back-constraint", ["--dynamics"], "an encoder places each row without its neighbors in time"),
        ("--dynamics autoregressive", ["--method bgplvm"], "it needs points; use --dynamics time"),
        (
            "--method deep",
            ["--dynamics", "--inputs"],
            "its layers take latent inputs only; use --method bgplvm",
        ),
        ("--outputs", _BAYESIAN, "correlated outputs need --method gplvm"),
        (
            "--outputs",
            ["--view", "--target"],
            "correlated outputs already relate every column to every other",
        ),
        ("--outputs", _solvers_without("correlated_source"), "correlated outputs need --solver exact"),
        ("--method bgplvm", _solvers_without("has_inducing_points"), "its bound needs --solver inducing"),
        ("--method deep", _solvers_without("has_inducing_points"), "its bound needs --solver inducing"),
        ("--radius", ["--neighbors"], "the graph is built by one or the other"),
        ("--prior none", _BAYESIAN, "its bound needs a prior; leave --prior out"),
        ("--prior normal", ["--dynamics"], "the dynamics are the prior; leave --prior out"),
        ("--engine gpy", _solvers_without("in_gpy"), "GPy has the exact and inducing solvers"),
        ("--engine gpy", ["--method deep", "--device gpu"], "that needs --engine jax"),
        ("--dims auto", ["--no-ard"], "the dimensions are chosen by their lengthscales"),
        ("--dims auto", ["--method deep"], "give the sizes in --layers"),
        ("--dims auto", ["--inputs"], "give the number of dimensions"),
        ("--dims 0", [*_BAYESIAN, *_ON_POSITIONS], "there are no latent positions"),
    ]
    for second in others
}


def _given(settings: Settings) -> dict[str, Any]:
    return {name: value for name, value in vars(settings).items() if value is not None}


def _parts(settings: Settings) -> set[str]:
    """The choices made, as ``CLASHES`` spells them."""
    given = _given(settings)
    if given.get("outputs") == "independent":
        del given["outputs"]
    parts = {flag(f"no_{name}" if value is False else name) for name, value in given.items()}
    parts |= {f"{flag(name)} {value}" for name, value in given.items()}
    if settings.time or settings.sequence:
        parts.add("--dynamics")
    if settings.inducing:
        parts.add("--solver inducing")
    return parts


def _why_not(settings: Settings, name: str) -> str | None:
    """The reason why an option does not apply, if there is one."""
    option = SETTINGS[name]
    if settings.method not in option.methods:
        return f"to --method {settings.method}"
    if settings.engine == "gpy" and name in settings.structure_options:
        return "to --engine gpy"
    if option.needs and getattr(settings, option.needs[0]) not in option.needs[1]:
        return f"without {flag(option.needs[0])} {' or '.join(v for v in option.needs[1] if v is not True)}".strip()
    if option.unless and (value := getattr(settings, option.unless[0])) in option.unless[1]:
        return f"to {flag(option.unless[0])} {value}"
    return None


def _inapplicable(settings: Settings) -> dict[str, str]:
    return {name: reason for name in _given(settings) if (reason := _why_not(settings, name))}


def applicable(settings: Settings) -> Settings:
    """``settings`` without the options that its model cannot take."""
    cleared: dict[str, Any] = dict.fromkeys(_inapplicable(settings))
    return replace(settings, **cleared)


def _check_values(settings: Settings) -> None:
    for name, value in _given(settings).items():
        SETTINGS[name].check(name, value)
    if settings.dims not in (None, "auto") and not _is_whole(settings.dims, 0 if settings.inputs else 1):
        raise UsageError(
            f"--dims must be auto or a whole number, at least 1 (0 with --inputs), not {settings.dims}"
        )
    layers = settings.layers
    if layers is not None and not (layers and all(_is_whole(size, 1) for size in layers)):
        raise UsageError("--layers must be whole numbers, at least 1, such as 5,2")
    if len(layers or ()) > MOST_PARTS:
        raise UsageError(f"--layers is past the limit of {MOST_PARTS}")


def _is_whole(value: object, least: int) -> bool:
    return isinstance(value, int) and value >= least


def _check_gp(settings: Settings) -> None:
    sizes = [size for size in (settings.dims, *(settings.layers or ())) if size not in (None, "auto")]
    if any(int(size) > MOST_DIMS for size in sizes):
        raise UsageError(f"a GPLVM has at most {MOST_DIMS} latent dimensions; --method pca has no limit")
    if settings.layers and settings.dims not in (None, settings.layers[-1]):
        raise UsageError(f"the last of --layers is the map, so it must equal --dims {settings.dims}")
    if settings.kernel is not None:
        kernel = parse_kernel(settings.kernel)
        if all(leaf.is_static for leaf in kernel.leaves):
            raise UsageError(
                f"--kernel {kernel} does not depend on the positions; add another, as in rbf+{kernel}"
            )
        if settings.solver in SOLVERS and settings.solver_entry.needs_decay and not is_local(kernel):
            decaying = listed(name for name, entry in KERNELS.items() if entry.decays)
            others = " or ".join(solvers_without("needs_decay"))
            raise UsageError(
                f"--solver {settings.solver} needs a kernel that decays ({decaying}); use --solver {others}"
            )
    for view in settings.view or ():
        if not all(view.partition("=")):
            raise UsageError(f"--view takes NAME=COLS, such as shape=1-12, not {view!r}")


def check_start(settings: Settings) -> None:
    if settings.init is not None and settings.init not in STARTS and not Path(settings.init).exists():
        raise UsageError(
            f"--init {settings.init!r} is neither a start nor a file; {suggest(settings.init, STARTS)}"
        )


def check(settings: Settings) -> None:
    """Refuse settings with a wrong value, an option that does not apply, or parts that do not combine."""
    _check_values(settings)
    for name, reason in _inapplicable(settings).items():
        raise UsageError(f"{flag(name)} does not apply {reason}")
    parts = _parts(settings)
    for pair, reason in CLASHES.items():
        if pair <= parts:
            raise UsageError(f"{' and '.join(sorted(pair))} do not combine: {reason}")
    if settings.method not in LINEAR_METHODS:
        _check_gp(settings)
    elif settings.variance is not None and settings.dims is not None:
        raise UsageError("--variance and --dims both set the number of dimensions; give one")
    elif settings.device == "gpu":
        raise UsageError(f"--device gpu does not apply to --method {settings.method}")
