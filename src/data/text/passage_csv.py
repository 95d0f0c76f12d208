"""Rows of CSV and TSV files, as spreadsheets, pandas and data sets write them."""

import csv
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from passage_columns import Columns, passage_of
from passage_types import PADDING, BadRow, Json, Refusal, Row, Source, is_blank

DELIMITERS = ",;\t|"
# Occurs in no text, so that a table of one column may hold commas.
NO_DELIMITER = "\x1f"
ROWS_TO_JUDGE_BY = 50
csv.field_size_limit(2**31 - 1)


@dataclass
class Layout:
    delimiter: str
    start: int
    """The line of the header, or of the first row if there is none."""
    header: list[str]
    """Empty if there is none."""
    width: int
    picked: list[int]


def split(
    source: Source, delimiter: str, strict: bool = False, quoted: bool = True, start: int = 1
) -> Iterator[tuple[int, list[str]]]:
    """The first line and the cells of each row that is not blank, up to its last filled cell."""
    with source.path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        lines = (line.lstrip("\ufeff") for line in islice(file, start - 1, None))
        reader = csv.reader(
            lines,
            delimiter=delimiter,
            strict=strict,
            skipinitialspace=True,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        )
        number = start
        try:
            for cells in reader:
                while cells and is_blank(cells[-1]):
                    cells.pop()
                if cells:
                    yield number, cells
                number = start + reader.line_num
        except csv.Error as error:
            raise Refusal(
                f"`{source.name}`, line {number}: it is not valid CSV ({error}); put a cell that "
                "holds a quotation mark between two, and double those inside"
            ) from error


def guess_layouts(source: Source, delimiters: str) -> list[Layout]:
    """The rows that might be the header, under each delimiter. The most even split comes first."""
    layouts = []
    for delimiter in delimiters:
        rows = list(islice(split(source, delimiter), ROWS_TO_JUDGE_BY))
        rows_of_cells = [(start, cells) for start, cells in rows if len(cells) > 1]
        for width, count in Counter(len(cells) for _, cells in rows_of_cells).most_common(1):
            # A narrower row above the table is its title, unless the other rows are too wide.
            first = next(i for i, (_, cells) in enumerate(rows_of_cells) if len(cells) >= width)
            layouts += [
                (count / len(rows), Layout(delimiter, start, cells, len(cells), []))
                for start, cells in rows_of_cells[first::-1]
            ]
    return [layout for _, layout in sorted(layouts, key=lambda entry: -entry[0])]


def find_header(source: Source, columns: Columns, delimiters: str) -> Layout | None:
    """A header of several cells that has the columns."""
    for layout in guess_layouts(source, delimiters):
        layout.picked = columns.find(layout.header)
        if layout.picked:
            return layout
    return None


def numbered_layout(source: Source, columns: Columns, delimiters: str) -> Layout:
    first, *_ = *guess_layouts(source, delimiters), Layout(NO_DELIMITER, 1, [], 1, [])
    if max(columns.positions) >= first.width:
        raise Refusal(
            f"`{source.name}`: --text-columns asks for column {max(columns.positions) + 1}, but "
            f"it has only {first.width}; count from 1"
        )
    # The user may have counted the columns although they have names.
    cells = [first.header[i] for i in columns.positions] if first.header else []
    header = first.header if Columns([], columns.usual).find(cells) else []
    return Layout(first.delimiter, first.start, header, first.width, columns.positions)


def find_layout(source: Source, columns: Columns, delimiters: str) -> Layout:
    if columns.positions:
        return numbered_layout(source, columns, delimiters)
    if layout := find_header(source, columns, delimiters):
        return layout
    lines = list(islice(split(source, NO_DELIMITER), ROWS_TO_JUDGE_BY))
    for start, cells in lines:
        if columns.find(cells):
            return Layout(NO_DELIMITER, start, cells, 1, [0])
    if not lines:
        return Layout(NO_DELIMITER, 1, [], 1, [0])
    headers = [layout.header for layout in guess_layouts(source, delimiters)]
    raise Refusal(
        f"`{source.name}`: {columns.complaint([*headers, lines[0][1]][0])}; if the table has no "
        "header, give their numbers, as in `--text-columns 1,2`"
    )


def uses_quotes(source: Source, layout: Layout) -> bool:
    """pandas and Excel quote the cells of a TSV file. Data sets such as GLUE do not, and there a
    passage may begin with a quotation mark that never closes."""
    if layout.delimiter != "\t":
        return True
    with suppress(Refusal):
        for _ in split(source, layout.delimiter, strict=True, start=layout.start):
            pass
        return True
    return False


def read_table(source: Source, layout: Layout) -> Iterator[Row]:
    header, picked = layout.header, layout.picked
    names = tuple(header[i].strip(PADDING) if header else str(i + 1) for i in picked)
    source.columns.add(names)

    def parse(cells: list[str]) -> Json:
        if header and len(cells) > layout.width:
            raise BadRow(
                f"it has {len(cells)} cells, but the header has {layout.width}; put a cell that "
                f"holds `{layout.delimiter}` between quotation marks"
            )
        return passage_of(
            names, [cells[i].strip(PADDING) if i < len(cells) else "" for i in picked]
        )

    quoted = uses_quotes(source, layout)
    for number, cells in split(source, layout.delimiter, True, quoted, layout.start):
        if cells == header or (header and number == layout.start):  # Joined files repeat it.
            continue
        if picked[0] >= len(cells) or is_blank(cells[picked[0]]):
            source.rows_without_text += 1
        else:
            yield source, number, cells, parse
