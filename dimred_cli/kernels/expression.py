"""Kernel expressions such as ``rbf(lengthscale=2)*periodic+bias``, parsed into a hashable tree."""

import ast
import math
import re
from dataclasses import dataclass

from dimred_cli.errors import UsageError
from dimred_cli.kernels.catalog import KERNELS, KernelType
from dimred_cli.wording import suggest

MOST_TERMS = 16
MOST_DEPTH = 16
MOST_CHARACTERS = 2000
_NUMBER = re.compile(r"= ?-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
_WORDS = re.compile(r"(?<![a-z_])(if|else|for|in|is|not|and|or|await)(?![a-z_])")  # Python's, not a kernel's


@dataclass(frozen=True)
class Leaf:
    name: str
    starts: tuple[tuple[str, float], ...] = ()

    @property
    def type(self) -> KernelType:
        return KERNELS[self.name]

    @property
    def constants(self) -> dict[str, float]:
        return {one.name: dict(self.starts).get(one.name, one.start) for one in self.type.constants}

    @property
    def is_static(self) -> bool:
        """Whether it is the same wherever the points are."""
        return self.type.unit is None

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return (self,)

    def __str__(self) -> str:
        starts = ",".join(f"{name}={value!r}" for name, value in self.starts)
        return f"{self.name}({starts})" if starts else self.name


@dataclass(frozen=True)
class Combination:
    operator: str  # "+" or "*"; no part has the same operator
    parts: tuple[Kernel, ...]

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return tuple(leaf for part in self.parts for leaf in part.leaves)

    def __str__(self) -> str:
        bracket = self.operator == "*"
        return self.operator.join(
            f"({part})" if bracket and isinstance(part, Combination) else str(part) for part in self.parts
        )


Kernel = Leaf | Combination


def parse_kernel(text: str) -> Kernel:
    """The tree of an expression. Python's parser gives the grammar; nothing is evaluated."""
    if len(text) > MOST_CHARACTERS or text.count("+") + text.count("*") > 8 * MOST_TERMS:
        raise UsageError(
            f"--kernel is too long: the limit is {MOST_TERMS} terms in {MOST_CHARACTERS} characters"
        )
    depth = 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if depth > MOST_DEPTH:
            raise UsageError(f"--kernel nests its brackets more than {MOST_DEPTH} deep")
    text = " ".join(text.lower().split())
    try:
        # What is left after the numbers cannot nest deeply, nor hide anything in a comment.
        if not re.fullmatch(r"[a-z0-9_ +*()=,]*", _NUMBER.sub("=0", text)) or _WORDS.search(text):
            raise SyntaxError
        kernel = _build(ast.parse(text, mode="eval").body)
    except SyntaxError, RecursionError:
        example = "rbf(lengthscale=2)*periodic+bias"
        raise UsageError(f"cannot read --kernel {text[:80]!r}; write it like {example!r}") from None
    if len(kernel.leaves) > MOST_TERMS:
        raise UsageError(f"--kernel has {len(kernel.leaves)} terms; the limit is {MOST_TERMS}")
    return kernel


def _build(node: ast.expr) -> Kernel:
    match node:
        case ast.BinOp(left, ast.Add() | ast.Mult() as sign, right):
            operator = "+" if isinstance(sign, ast.Add) else "*"
            return Combination(operator, _parts(_build(left), operator) + _parts(_build(right), operator))
        case ast.Name(name):
            return _leaf(name, [])
        case ast.Call(ast.Name(name), [], keywords):
            return _leaf(name, keywords)
    raise UsageError(f"--kernel takes names, NAME(key=number), +, * and brackets, not {ast.unparse(node)!r}")


def _parts(kernel: Kernel, operator: str) -> tuple[Kernel, ...]:
    return kernel.parts if isinstance(kernel, Combination) and kernel.operator == operator else (kernel,)


def _leaf(name: str, keywords: list[ast.keyword]) -> Leaf:
    if name not in KERNELS:
        raise UsageError(f"unknown kernel {name!r}; {suggest(name, KERNELS)}")
    known = [parameter.name for parameter in (*KERNELS[name].parameters, *KERNELS[name].constants)]
    starts: dict[str, float] = {}
    for keyword in keywords:
        key = f"{keyword.arg}s" if f"{keyword.arg}s" in known else str(keyword.arg)  # GPy has a few plurals
        if key not in known:
            raise UsageError(f"kernel {name} has no parameter {key!r}; {suggest(key, known)}")
        match keyword.value:
            case ast.Constant(int() | float() as value) if 0 < value < 1e300 and key not in starts:
                starts[key] = math.fabs(value)
            case _:
                raise UsageError(
                    f"{name}({key}=…) needs one positive number, not {ast.unparse(keyword.value)}"
                )
    return Leaf(name, tuple(starts.items()))


def summands(kernel: Kernel) -> tuple[Kernel, ...]:
    return _parts(kernel, "+")


def is_local(kernel: Kernel) -> bool:
    """Whether the covariance decays with distance, up to a constant, so that neighbors can stand for all rows."""
    varying = [leaf for leaf in kernel.leaves if not leaf.is_static]
    return bool(varying) and all(leaf.type.decays for leaf in varying)
