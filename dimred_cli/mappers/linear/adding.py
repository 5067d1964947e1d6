"""Adding rows to a linear model. Its axes are its map, so they stay, and with them every position."""

from dataclasses import replace

import numpy as np

from dimred_cli.mappers.linear.fit import row_errors
from dimred_cli.mappers.linear.mapper import LinearMapper
from dimred_cli.mappers.linear.outline import LEAST_MEASURED, MEASURED_CELLS, Outline
from dimred_cli.tables.rows import Rows


def with_projected_rows(mapper: LinearMapper, added: Rows) -> LinearMapper:
    """The mapper with the ``added`` rows after its own. The record's carried columns are left to the caller."""
    record, values, earlier = mapper.record, added.values, mapper.record.shuffled_rows
    count = len(earlier) + len(added)
    scaling = mapper.projector.scaling.widened(values, count, record.settings.scale)
    projector, share = replace(mapper.projector, scaling=scaling), len(added) / count
    placement = projector.place(values, std=True)[0]
    assert placement.std is not None
    squares, residuals = row_errors(projector, values, placement.position)
    squares *= share / np.count_nonzero(~np.isnan(values))
    # The likelihood of a dual model is no sum over its rows.
    has_sum = record.log_likelihood_kind == "marginal" and placement.log_density is not None
    record = replace(
        record,
        positions=np.vstack([record.positions, placement.position]),
        mse=(1 - share) * record.mse + squares.sum(),
        relative_mse=record.relative_mse and (1 - share) * record.relative_mse + squares @ record.weights,
        log_likelihood=np.sum(placement.log_density) + record.log_likelihood if has_sum else None,
        log_likelihood_kind="marginal" if has_sum else None,
    )
    std = np.vstack([np.broadcast_to(mapper.position_std, (len(earlier), mapper.dims)), placement.std])
    most = max(MEASURED_CELLS // values.shape[1], LEAST_MEASURED)
    numbers, stand_ins = mapper.examples(earlier, max(round((1 - share) * most), 1))
    some = np.random.default_rng(0).permutation(len(added))[: round(share * most) + 1]
    positions = np.vstack([record.positions[numbers], placement.position[some]])
    return LinearMapper(
        record,
        projector,
        std[:1] if np.allclose(std, std[0], atol=0) else std,
        np.concatenate([mapper.residuals, residuals]),
        Outline.measure(projector, np.vstack([stand_ins, values[some]]), positions),
    )
