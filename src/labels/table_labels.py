"""Reads columns of tables, by the readers that find the text in them (src/data/text/).

This runs in a folder with those files, which also holds the request and gets the answer. Its
arguments are each table's path and what the user calls it. table_labels.cpp is the other side.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from passage_columns import Columns, is_missing, require_unicode
from passage_files import pick, read_rows
from passage_types import BLANKS, BadRow, Json, Refusal, Row, Source

FOLDER = Path(__file__).parent


def cells_of(row: Row, columns: Columns) -> list[object]:
    source, _, content, parse = row
    if source.unit == "row":
        return pick(content, columns)[1]
    if isinstance(content, list):
        return list(parse(content)["texts"])
    try:
        return pick(json.loads(content.strip(BLANKS)), columns)[1]
    except (ValueError, RecursionError):
        raise BadRow("it is no row of a table; give a table with a header, or JSON Lines") from None


def rows_of(source: Source, columns: Columns) -> Iterator[Json]:
    for row in read_rows(source, columns):
        place = {"place": f"{source.unit} {row[1]}"}
        try:
            cells = [int(c) if isinstance(c, bool) else c for c in cells_of(row, columns)]
            texts = ["" if is_missing(cell) else str(cell).strip(BLANKS) for cell in cells]
            require_unicode("".join(texts))
            yield place | {"cells": texts}
        except BadRow as error:
            yield place | {"error": str(error).replace("--text-columns", "--labels")}


def read(source: Source, request: Json) -> list[Json]:
    try:
        return list(rows_of(source, Columns(request["columns"], request["usual_columns"])))
    except Refusal:
        if request["columns"]:
            raise
        # Without a usual header, the names come first and the labels second.
        return list(rows_of(source, Columns(["1", "2"], request["usual_columns"])))


def main() -> None:
    request = json.loads((FOLDER / "request.json").read_bytes())
    names = sys.argv[1:]
    sources = [Source(Path(path), name) for path, name in zip(names[::2], names[1::2], strict=True)]
    result: Json
    try:
        result = {"tables": [read(source, request) for source in sources]}
    except Refusal as refusal:
        advice = str(refusal).partition("; if the table has no header")[0]
        result = {"error": advice.replace("--text-columns", "--labels")}
    text = json.dumps(result, ensure_ascii=False)
    (FOLDER / "answer.json").write_bytes(text.encode(errors="replace"))


if __name__ == "__main__":
    main()
