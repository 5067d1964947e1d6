import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dimred_cli.errors import UsageError
from dimred_cli.kernels.catalog import KERNELS
from dimred_cli.kernels.expression import (
    MOST_CHARACTERS,
    MOST_DEPTH,
    MOST_TERMS,
    Combination,
    Leaf,
    is_local,
    parse_kernel,
)

seeded = settings(derandomize=True, database=None, deadline=None)


def leaves(name):
    starts = st.dictionaries(
        st.sampled_from([p.name for p in KERNELS[name].parameters]), st.floats(1e-30, 1e30)
    )
    return starts.map(lambda given: Leaf(name, tuple(given.items())))


def joined(operator, parts):
    nested = [p.parts if isinstance(p, Combination) and p.operator == operator else (p,) for p in parts]
    return Combination(operator, sum(nested, ()))


kernels = st.recursive(
    st.sampled_from(list(KERNELS)).flatmap(leaves),
    lambda inner: st.builds(joined, st.sampled_from("+*"), st.lists(inner, min_size=2, max_size=3)),
    max_leaves=8,
)


@seeded
@given(kernels)
def test_a_printed_kernel_reads_back(kernel):
    assert parse_kernel(str(kernel)) == kernel
    assert parse_kernel(f" ({str(kernel).upper().replace('*', ' * ')})\n") == kernel


@seeded
@given(st.lists(st.sampled_from(["rbf", "bias", "variance", "2", *"+*()=,.-[]'\\ \0é"])).map("".join))
def test_any_text_is_a_kernel_or_one_line(text):
    try:
        kernel = parse_kernel(text)
    except UsageError as error:
        assert "\n" not in str(error)
    else:
        assert len(kernel.leaves) == text.count("rbf") + text.count("bias")


def test_products_bind_tighter_than_sums():
    rbf, bias, mlp = Leaf("rbf"), Leaf("bias"), Leaf("mlp")
    assert parse_kernel("rbf+bias*mlp") == Combination("+", (rbf, Combination("*", (bias, mlp))))
    assert parse_kernel("(rbf+bias)*mlp") == Combination("*", (Combination("+", (rbf, bias)), mlp))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("matern25", "did you mean 'matern"),
        ("rbf(lenghtscale=2)", "did you mean 'lengthscale'"),
        *((f"rbf(variance={v})", "positive number") for v in ("0", "-1", "1e999", "nan", "1+1", "'1'", "2j")),
        ("linear(variance=1,variances=2)", "one positive number"),
        *((text, "--kernel") for text in ("", "rbf(2)", "rbf-bias", "2*rbf", "rbf # +bias")),
        pytest.param("rbf" + "-rbf" * 400, "--kernel", id="many differences"),
        pytest.param("-" * 1900 + "rbf", "--kernel", id="many signs"),
        pytest.param("rbf" + "()" * 900, "--kernel", id="many calls"),
    ],
)
def test_mistakes_are_refused(text, words):
    with pytest.raises(UsageError, match=f"{words}|cannot read"):
        parse_kernel(text)


@pytest.mark.parametrize(
    ("most", "text"),
    [
        (MOST_TERMS, lambda count: "+".join(["rbf"] * count)),
        (MOST_DEPTH, lambda count: "(" * count + "rbf" + ")" * count),
        (MOST_CHARACTERS, "rbf".ljust),
    ],
    ids=["terms", "depth", "characters"],
)
def test_limits(most, text):
    assert parse_kernel(text(most)).leaves[0] == Leaf("rbf")
    with pytest.raises(UsageError, match=str(most)):
        parse_kernel(text(most + 1))


@pytest.mark.parametrize("form", ["{}", "rbf(variance={})", "rbf+{}", "rbf(**{})"])
def test_text_is_never_evaluated(form, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError):
        parse_kernel(form.format("open('made','w').write('x')"))
    assert not list(tmp_path.iterdir())


def test_only_decaying_kernels_are_local():
    texts = ["rbf+bias", "matern32*ratquad+white", "bias", "rbf+linear", "rbf*periodic"]
    assert [is_local(parse_kernel(text)) for text in texts] == [True, True, False, False, False]
