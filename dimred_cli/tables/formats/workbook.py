"""Workbooks: .xlsx, and for reading also .xls, .xlsb and .ods."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from dimred_cli.errors import DimredError
from dimred_cli.files import scratch_folder
from dimred_cli.options.reading import ReadOptions
from dimred_cli.tables.formats.chunks import Chunk, Write, cells_by_row, with_lists_spelled
from dimred_cli.tables.formats.damage import hiding_panics, library_reading
from dimred_cli.tables.source import Source
from dimred_cli.tables.text.delimited import TextSource
from dimred_cli.tables.text.dialect import Dialect
from dimred_cli.wording import count_of, listed, suggest


def read_workbook(file: Path | io.BytesIO, options: ReadOptions) -> Source:
    """One sheet, as text, since it has titles and blank rows as text does."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    from dimred_cli.tables.formats.formulas import uncalculated_cells

    # Given a path, calamine would go by the extension, and a misnamed file would fail.
    content = file.read_bytes() if isinstance(file, Path) else file.getvalue()
    with library_reading("a workbook"), hiding_panics():
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            names = book.sheet_names
            shown = [
                sheet.name
                for sheet in book.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
            ]
            name = (shown or names)[0] if options.sheet is None else _sheet_name(options.sheet, names)
            rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
        if cells := uncalculated_cells(content, name):
            raise DimredError(
                f"sheet {name!r} has {count_of(len(cells), 'formula')} never calculated, at {listed(cells, 3)}; "
                "recalculate the workbook in a spreadsheet program and save it"
            )
    notes = []
    if len(shown) > 1 and options.sheet is None:
        notes.append(f"read the first sheet, {name}; --sheet picks another: {listed(shown[1:])}")
    decimal = options.decimal or "."

    def spell(cell: object) -> object:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", decimal)
        return str(cell).upper() if isinstance(cell, bool) else cell

    text = io.StringIO(newline="")
    csv.writer(text, delimiter="\t").writerows(map(spell, row) for row in rows)
    text.seek(0)
    return TextSource(text, options, Dialect("\t"), notes)


def _sheet_name(asked: str, names: list[str]) -> str:
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    if asked not in names and asked not in numbered:
        raise DimredError(f"no sheet {asked!r}; {suggest(asked, names)}")
    return asked if asked in names else numbered[asked]


@contextmanager
def workbook_writer(file: BinaryIO) -> Iterator[Write]:
    import xlsxwriter

    count = 0

    def write(chunk: Chunk) -> None:
        nonlocal count
        header = [] if count else [tuple(chunk)]
        for row in chain(header, cells_by_row(with_lists_spelled(chunk))):
            for column, cell in enumerate(row):
                # Typed calls, so that text such as "=1+1" never becomes a formula.
                put = sheet.write_string if isinstance(cell, str) else sheet.write_number
                if cell not in (None, "") and put(count, column, cell) != 0:  # nonzero: it does not fit
                    raise DimredError(
                        "a worksheet holds 1,048,576 rows, 16,384 columns and 32,767 characters a cell; "
                        "write .csv or .parquet instead"
                    )
            count += 1

    with scratch_folder() as folder:
        packed = io.BytesIO()
        book = xlsxwriter.Workbook(packed, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        sheet = book.add_worksheet()
        yield write
        try:
            book.close()  # only after a success, since this packs the whole sheet
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError that it wraps
        file.write(packed.getbuffer())
