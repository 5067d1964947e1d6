"""``dimred embed``"""

from dimred_cli.cli.binding import command
from dimred_cli.cli.clusters import COUNT
from dimred_cli.cli.common import OUTPUT, STD, DataPath, Given, ModelPath, Running
from dimred_cli.cli.streams import check_outputs, notes
from dimred_cli.errors import UsageError
from dimred_cli.options.declare import COMMON, option, options_of
from dimred_cli.options.reading import ReadOptions
from dimred_cli.options.settings import DEVICE
from dimred_cli.report.cluster_table import cluster_notes


@command(common="output", without="categorical use_last_row source")
def embed(
    model_path: ModelPath,
    path: DataPath = None,
    *,
    std: bool = STD,
    novelty: bool = option(COMMON, None, "Add how odd each row is: novelty, p_value and odd_column."),
    classify: bool = option(COMMON, None, "Add each row's predicted label and its probability."),
    cluster: bool = option(COMMON, None, "Add each row's cluster, as the clusters command numbers them."),
    count: int | str | None = COUNT,
    training: bool = option(COMMON, None, "Write the fitted rows' positions."),
    output: str | None = OUTPUT,
    reading: ReadOptions,
    device: str | None = DEVICE,
    running: Running,
    given: Given,
) -> None:
    """
    Place rows on a model's map.

    \b
    Example:
      dimred embed model.joblib new.csv > positions.csv

    Writes the carried columns, then z1, z2, ..., one row out for each row in.
    """
    from dimred_cli.cli.chunks import chunk_writer, stream
    from dimred_cli.cli.output_columns import Applied, embed_rows, training_table
    from dimred_cli.cli.sources import data_origin, load_models, opened
    from dimred_cli.models.model import expected_by
    from dimred_cli.tables.formats.h5ad_output import check_origin, is_h5ad

    say = notes(running.quiet)
    if not cluster:
        given.refuse(["count"], "needs --cluster")
    (model,) = load_models([model_path], device, running, say)
    if model.dims == 0:
        raise UsageError(
            f"{model_path} was fitted with --dims 0 and has no map; reconstruct gives its predictions"
        )
    model = model.able_to(judge=novelty, classify=classify)
    clusters = model.clusters(count) if cluster else None
    for note in cluster_notes(model, count) if cluster else ():
        say(note)
    applied = Applied(
        model,
        std,
        novelty=novelty,
        classify=classify,
        counts_odd_rows=not running.quiet,
        clusters=clusters,
        into_h5ad=is_h5ad(output),
    )
    if training:
        if path is not None:
            raise UsageError(
                f"--training writes the fitted rows' positions, so it takes no table such as {path}"
            )
        given.refuse(
            [*options_of(ReadOptions), "device", "jobs", "scheduler"], "does not apply with --training"
        )
        check_outputs([output], [model_path])
        with chunk_writer(model, output, say) as write:
            write(training_table(applied))
        return
    origin = data_origin(path, running, reading)
    check_outputs([output], [model_path, origin])
    copied = check_origin(origin, reading.sample) if is_h5ad(output) else None
    with opened(origin, reading, say, model) as table:
        stream(embed_rows, applied, table, expected_by([model], reading.label), output, running, say, copied)
