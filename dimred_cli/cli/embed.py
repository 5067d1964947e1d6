"""``dimred embed``"""

from typing import Any

from dimred_cli.cli.flags import NEW_ROWS, RUNNING
from dimred_cli.cli.options import DataPath, ModelPath, refuse, takes
from dimred_cli.cli.streams import check_outputs, notes
from dimred_cli.errors import UsageError


@takes({"Common options": "output std training", "Data": NEW_ROWS, "Running": RUNNING})
def embed(model_path: ModelPath, path: DataPath = None, **given: Any) -> None:
    """
    Place rows on a model's map.

    \b
    Example:
      dimred embed model.joblib new.csv > positions.csv

    Writes the carried columns, then z1, z2, ..., one row out for each row in.
    """
    from dimred_cli.cli.chunks import stream, write_training
    from dimred_cli.cli.sources import data_source, expected_by, opened
    from dimred_cli.evaluation.apply import embed_rows
    from dimred_cli.models.file import load_model

    say, model = notes(given), load_model(model_path)
    if model.dims == 0:
        raise UsageError(
            f"{model_path} was fitted with --dims 0 and has no map; reconstruct gives its predictions"
        )
    if given.get("training"):
        if path is not None:
            raise UsageError(
                f"--training writes the fitted rows' positions, so it takes no table such as {path}"
            )
        refuse(given, f"{NEW_ROWS} device jobs scheduler".split(), "does not apply with --training")
        check_outputs([given.get("output")], [model_path])
        write_training(model, given.get("output"), bool(given.get("std")), say)
        return
    source = data_source(path, given)
    check_outputs([given.get("output")], [model_path, source])
    with opened(source, given, say) as table:
        stream(embed_rows, model, table, expected_by([model], given), given, say)
