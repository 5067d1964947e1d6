"""Which options apply to which model, and which cannot go together. No heavy imports: this runs before any work."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from dimred_cli.errors import UsageError, suggest
from dimred_cli.gp.expression import DECAYING, STATIC, is_local, parse_kernel
from dimred_cli.models.settings import CHOICES, LINEAR_METHODS, STARTS, Settings

MOST_DIMS = 100
MOST_INDUCING = 2000
MOST_PARTS = 20
STRUCTURE = (
    *("back_constraint", "discriminative", "target", "view", "time", "sequence", "dynamics", "layers"),
    *("outputs", "rank", "processes", "inputs"),
)
EVERYWHERE = ("method", "dims", "seed", "device", "center", "scale")
LEAST = {"neighbors": 1, "restarts": 1, "seed": 0, "inducing": 1, "max_iters": 0, "rank": 1, "processes": 1}

# Pairs of parts that do not combine, with the reason.
CLASHES: dict[frozenset[str], str] = {
    frozenset((first, second)): reason
    for first, others, reason in [
        (
            "--back-constraint",
            ["--method bgplvm", "--method deep"],
            "an encoder gives points, not distributions",
        ),
        ("--back-constraint", ["--dynamics"], "an encoder places each row without its neighbors in time"),
        ("--dynamics autoregressive", ["--method bgplvm"], "it needs points; use --dynamics time"),
        (
            "--method deep",
            ["--dynamics", "--inputs"],
            "its layers take latent inputs only; use --method bgplvm",
        ),
        ("--outputs", ["--method bgplvm", "--method deep"], "correlated outputs need --method gplvm"),
        (
            "--outputs",
            ["--view", "--target"],
            "correlated outputs already relate every column to every other",
        ),
        ("--outputs", ["--solver neighbors", "--solver inducing"], "correlated outputs need --solver exact"),
        ("--method bgplvm", ["--solver exact", "--solver neighbors"], "its bound needs --solver inducing"),
        ("--method deep", ["--solver exact", "--solver neighbors"], "its bound needs --solver inducing"),
        ("--prior none", ["--method bgplvm", "--method deep"], "its bound needs a prior; leave --prior out"),
        ("--prior normal", ["--dynamics"], "the dynamics are the prior; leave --prior out"),
        ("--engine gpy", ["--solver neighbors"], "GPy has the exact and inducing solvers"),
        ("--engine gpy", ["--method deep", "--device gpu"], "that needs --engine jax"),
        ("--dims auto", ["--no-ard"], "the dimensions are chosen by their lengthscales"),
        ("--dims auto", ["--method deep"], "give the sizes in --layers"),
        ("--dims auto", ["--inputs"], "give the number of dimensions"),
        ("--dims 0", ["--method bgplvm", "--method deep", "--dynamics"], "there are no latent positions"),
        (
            "--dims 0",
            ["--back-constraint", "--discriminative", "--prior normal"],
            "there are no latent positions",
        ),
    ]
    for second in others
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _given(settings: Settings) -> dict[str, Any]:
    return {name: value for name, value in vars(settings).items() if value is not None}


def _parts(settings: Settings) -> set[str]:
    """The choices made, as ``CLASHES`` spells them."""
    given = _given(settings)
    if given.get("outputs") == "independent":
        del given["outputs"]
    parts = {flag(name) for name in given} | {f"{flag(name)} {value}" for name, value in given.items()}
    if settings.time or settings.sequence:
        parts.add("--dynamics")
    if settings.inducing:
        parts.add("--solver inducing")
    if settings.ard is False:
        parts.add("--no-ard")
    return parts


def _why_not(settings: Settings, name: str) -> str | None:
    """The reason why an option does not apply, if there is one."""
    if settings.method in LINEAR_METHODS:
        return None if name in (*EVERYWHERE, "variance") else f"to --method {settings.method}"
    if settings.engine == "gpy" and name in STRUCTURE and getattr(settings, name) != "independent":
        return "to --engine gpy"
    match name:
        case "variance":
            return "to a GPLVM; use --dims auto"
        case "neighbors" if settings.init not in ("isomap", "spectral"):
            return "without --init isomap or --init spectral"
        case "inducing" if settings.solver in ("exact", "neighbors"):
            return f"to --solver {settings.solver}"
        case "layers" if settings.method != "deep":
            return "without --method deep"
        case "rank" if settings.outputs not in ("icm", "lmc"):
            return "without --outputs icm or lmc"
        case "processes" if settings.outputs not in ("slfm", "lmc"):
            return "without --outputs slfm or lmc"
        case "init" if settings.dims == 0:
            return "to --dims 0"
    return None


def _inapplicable(settings: Settings) -> dict[str, str]:
    return {name: reason for name in _given(settings) if (reason := _why_not(settings, name))}


def applicable(settings: Settings) -> Settings:
    """``settings`` without the options that its model cannot take."""
    cleared: dict[str, Any] = dict.fromkeys(_inapplicable(settings))
    return replace(settings, **cleared)


def _is_whole(value: object, least: int) -> bool:
    return hasattr(value, "__index__") and not isinstance(value, bool) and value.__index__() >= least


def _check_values(settings: Settings) -> None:
    for name, choices in CHOICES.items():
        if (value := getattr(settings, name)) is not None and value not in choices:
            raise UsageError(f"unknown {flag(name)} {value!r}; {suggest(str(value), choices)}")
    for name, least in LEAST.items():
        if (value := getattr(settings, name)) is not None and not _is_whole(value, least):
            raise UsageError(f"{flag(name)} must be a whole number, at least {least}, not {value}")
    for name in ("time_limit", "discriminative", "variance"):
        if (value := getattr(settings, name)) is not None and not 0 < value < math.inf:
            raise UsageError(f"{flag(name)} must be a positive number, not {value}")
    if settings.seed >= 2**32:
        raise UsageError(f"--seed must be below {2**32}, not {settings.seed}")
    if settings.variance is not None and settings.variance > 1:
        raise UsageError(f"--variance is a share, at most 1, not {settings.variance}")
    if settings.dims not in (None, "auto") and not _is_whole(settings.dims, 0 if settings.inputs else 1):
        raise UsageError(
            f"--dims must be auto or a whole number, at least 1 (0 with --inputs), not {settings.dims}"
        )
    if settings.layers is not None and not (
        settings.layers and all(_is_whole(size, 1) for size in settings.layers)
    ):
        raise UsageError("--layers must be whole numbers, at least 1, such as 5,2")
    counts = {"rank": settings.rank, "processes": settings.processes, "layers": len(settings.layers or ())}
    for name, count in counts.items():
        if (count or 0) > MOST_PARTS:
            raise UsageError(f"{flag(name)} is past the limit of {MOST_PARTS}")
    if (settings.inducing or 0) > MOST_INDUCING:
        raise UsageError(f"--inducing {settings.inducing} is past the limit of {MOST_INDUCING}")


def _check_model(settings: Settings) -> None:
    sizes = [size for size in (settings.dims, *(settings.layers or ())) if size not in (None, "auto")]
    if any(int(size) > MOST_DIMS for size in sizes):
        raise UsageError(f"a GPLVM has at most {MOST_DIMS} latent dimensions; --method pca has no limit")
    if settings.layers and settings.dims not in (None, settings.layers[-1]):
        raise UsageError(f"the last of --layers is the map, so it must equal --dims {settings.dims}")
    if settings.kernel is not None:
        kernel = parse_kernel(settings.kernel)
        if all(leaf.name in STATIC for leaf in kernel.leaves):
            raise UsageError(
                f"--kernel {kernel} does not depend on the positions; add another, as in rbf+{kernel}"
            )
        if settings.solver == "neighbors" and not is_local(kernel):
            raise UsageError(
                f"--solver neighbors needs a kernel that decays ({', '.join(DECAYING)}); use --solver exact or inducing"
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
    _check_values(settings)
    for name, reason in _inapplicable(settings).items():
        raise UsageError(f"{flag(name)} does not apply {reason}")
    if settings.method in LINEAR_METHODS:
        if settings.variance is not None and settings.dims is not None:
            raise UsageError("--variance and --dims both set the number of dimensions; give one")
        if settings.device == "gpu":
            raise UsageError(f"--device gpu does not apply to --method {settings.method}")
        return
    parts = _parts(settings)
    for pair, reason in CLASHES.items():
        if pair <= parts:
            raise UsageError(f"{' and '.join(sorted(pair))} do not combine: {reason}")
    _check_model(settings)
