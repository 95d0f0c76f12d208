"""The rows of each kind of file that holds text. All but a JSON document are read as a stream."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from passage_columns import CHAT, MOST_LEVELS, Columns, is_missing, passage_of, require_unicode
from passage_csv import DELIMITERS, find_header, find_layout, read_table
from passage_types import BLANKS, PADDING, BadRow, Json, Refusal, Row, Source

RECORD_START = re.compile(r'\{\s*"')
ARRAY_START = re.compile(r'\[\s*($|\{\s*("|$))')


def lines_of(source: Source) -> Iterator[tuple[int, str]]:
    with source.path.open(encoding="utf-8", errors="surrogateescape") as file:
        for number, line in enumerate(file, 1):
            if line.strip(BLANKS):
                yield number, line


def json_lines_of(source: Source) -> Iterator[tuple[int, str]]:
    return ((n, line) for n, line in lines_of(source) if not line.lstrip(BLANKS).startswith("#"))


def parse_prose(line: str) -> Json:
    return passage_of(["text"], [line.strip(PADDING)])


def pick(record: object, columns: Columns) -> tuple[list[str], list[object]]:
    """The names and values of the columns of text in a JSON value."""
    if isinstance(record, str):
        return ["text"], [record]
    if isinstance(record, list):
        places = columns.positions or (range(len(record)) if len(record) <= 2 else [])
        if not places or max(places) >= len(record):
            raise BadRow(
                f"it is a list of {len(record)}; give --text-columns the numbers of the text"
            )
        return [str(i + 1) for i in places], [record[i] for i in places]
    if not isinstance(record, dict):
        raise BadRow("it is not a JSON object; write one whole object on each line")
    keys = list(record)
    if not columns.named:
        # Where chats and texts were joined, each has the others' columns as null.
        keys = [key for key in keys if key != CHAT or record[key] is not None]
        query = record.get("query")
        if "text" in record and (is_missing(query) or not isinstance(query, str)):
            keys = [key for key in keys if key != "query"]
    if names := [keys[i] for i in columns.find(keys)]:
        return names, [record[name] for name in names]
    raise BadRow(columns.complaint(record))


def parse_record(source: Source, columns: Columns, record: object) -> Json:
    names, values = pick(record, columns)
    if isinstance(record, dict):
        source.columns.add(tuple(names))
    return passage_of(names, values, record.get("tools") if isinstance(record, dict) else None)


def parse_json_line(source: Source, columns: Columns, line: str) -> Json:
    require_unicode(line)
    try:
        record = json.loads(line.strip(BLANKS))
    except RecursionError:
        raise BadRow(f"it nests more than {MOST_LEVELS} levels deep") from None
    except ValueError as error:
        reason = getattr(error, "msg", error)
        raise BadRow(
            f"it is not a JSON object ({reason}); write one whole object on each line"
        ) from error
    return parse_record(source, columns, record)


def read_records(source: Source, columns: Columns, records: Iterable[object]) -> Iterator[Row]:
    source.unit = "row"
    parse = partial(parse_record, source, columns)
    for number, record in enumerate(records, 1):
        try:
            is_empty = is_missing(pick(record, columns)[1][0])
        except BadRow:
            is_empty = False  # It is reported if it is drawn.
        if is_empty:
            source.rows_without_text += 1
        else:
            yield source, number, record, parse


def records_in(document: Any, columns: Columns) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    keys = list(document)
    picked = {keys[i]: document[keys[i]] for i in columns.find(keys)}
    if CHAT in picked or any(isinstance(value, str) for value in picked.values()):
        return [document]
    # pandas writes an object for each column, and `datasets` a list.
    if picked and all(isinstance(value, dict | list) for value in picked.values()):
        cells = [list(v.values()) if isinstance(v, dict) else v for v in picked.values()]
        if len({len(column) for column in cells}) == 1:
            return [dict(zip(picked, row, strict=True)) for row in zip(*cells, strict=True)]
    lists = [value for value in document.values() if isinstance(value, list)]
    return lists[0] if len(lists) == 1 and not picked else [document]


def read_document(source: Source, columns: Columns) -> Iterator[Row]:
    try:
        text = source.path.read_text("utf-8-sig", "surrogateescape").rstrip(BLANKS)
        document = json.loads(text)
    except MemoryError:
        raise Refusal(
            f"`{source.name}` is too large for memory; save it as JSON Lines, which are streamed"
        ) from None
    except (ValueError, RecursionError) as error:
        raise Refusal(f"`{source.name}` is not valid JSON: {error}; mend it there") from error
    return read_records(source, columns, records_in(document, columns))


def is_document(source: Source, kind: str) -> bool:
    """Whether the file is one JSON value, rather than one on each line."""
    lines = [line.strip(BLANKS) for _, line in islice(json_lines_of(source), 2)]
    if not lines or not (lines[0].startswith("[") or lines[0] == "{" or kind == ".json"):
        return False
    try:
        json.loads(lines[0])
    except (ValueError, RecursionError):
        return True
    return len(lines) == 1


def arrow_records(source: Source, columns: Columns, kind: str) -> Iterator[object]:
    import pyarrow.ipc
    import pyarrow.parquet

    def wanted(header: list[str]) -> list[str]:
        if not (names := [header[i] for i in columns.find(header)]):
            raise Refusal(f"`{source.name}`: {columns.complaint(header)}")
        # A chat has its tools, and a row without a chat may have text.
        extra = ["tools", "text", "text_pair"] if names == [CHAT] else []
        return list(dict.fromkeys(names + [name for name in extra if name in header]))

    try:
        with source.path.open("rb") as file:
            is_stream = file.read(6) != b"ARROW1"
            file.seek(0)
            if kind == ".parquet":
                table = pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
                names = wanted(table.schema_arrow.names)
                batches = table.iter_batches(1024, columns=names, use_threads=False)
            elif is_stream:
                batches = pyarrow.ipc.open_stream(file)
                names = wanted(batches.schema.names)
            else:
                table = pyarrow.ipc.open_file(file)
                names = wanted(table.schema.names)
                batches = map(table.get_batch, range(table.num_record_batches))
            for batch in batches:
                yield from batch.select(names).to_pylist()
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise Refusal(
            f"`{source.name}` cannot be read as {kind}: {error}; save or download it again"
        ) from error


def kind_of(source: Source) -> str:
    """An extension. A pipe has none, so its content tells."""
    kind = Path(source.name).suffix.lower()
    with source.path.open("rb") as file:
        start = file.read(6)
    if kind != ".txt" and start.startswith(b"PAR1\x15"):
        return ".parquet"
    if start.startswith(b"\xff\xff\xff\xff") or (kind != ".txt" and start == b"ARROW1"):
        return ".arrow"
    return {".ndjson": ".jsonl", ".feather": ".arrow", ".tab": ".tsv"}.get(kind, kind)


def read_rows(source: Source, columns: Columns) -> Iterator[Row]:
    kind = kind_of(source)
    if kind in (".parquet", ".arrow"):
        return read_records(source, columns, arrow_records(source, columns, kind))
    delimiters = "\t,;|" if kind == ".tsv" else DELIMITERS
    if kind in (".csv", ".tsv"):
        return read_table(source, find_layout(source, columns, delimiters))
    first = next(json_lines_of(source), (1, ""))[1].strip(BLANKS)
    if kind in (".json", ".jsonl") or RECORD_START.match(first) or ARRAY_START.match(first):
        if is_document(source, kind):
            return read_document(source, columns)
        parse = partial(parse_json_line, source, columns)
        return ((source, number, line, parse) for number, line in json_lines_of(source))
    if columns.named:
        return read_table(source, find_layout(source, columns, delimiters))
    # Excel saves a table with tabs as .txt. Commas there are those of prose.
    delimiters = "\t" if kind in (".txt", ".text", ".md") else DELIMITERS
    if any(map(first.__contains__, delimiters)) and (
        layout := find_header(source, columns, delimiters)
    ):
        return read_table(source, layout)
    return ((source, number, line, parse_prose) for number, line in lines_of(source))
