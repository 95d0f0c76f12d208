"""Reads passages, and turns them into tokens with Hugging Face's `tokenizers`.

That library has no C interface, so the Python files here are compiled into onnxq. It writes them to
a temporary folder, and runs that with the paths of the tokenizer and of the model's configuration.
The folder also holds the request, and gets the answer. tokenizer.cpp is the other side.
"""

import heapq
import itertools
import json
import os
import random
import sys
from collections.abc import Iterator
from pathlib import Path

from model_tokenizer import encode, read_limits
from passage_columns import Columns
from passage_files import parse_prose, read_rows
from passage_types import BadRow, Json, Refusal, Row, Source

FOLDER = Path(__file__).parent


def draw(rows: Iterator[Row], count: int, seed: int) -> tuple[list[tuple[int, Row]], int]:
    """`count` rows with their places, in random order, and how many there were. Only those rows
    are ever held in memory. `random()` gives the same numbers in every version of Python."""
    places = itertools.count()
    keyed = zip(iter(random.Random(seed).random, None), zip(rows, places))  # noqa: B905
    drawn = [(place, row) for _, (row, place) in heapq.nsmallest(count, keyed, lambda e: e[0])]
    return drawn, next(places)


def has_even_tabs(rows: list[Row]) -> bool:
    tabs = {line.strip().count("\t") if parse is parse_prose else 0 for _, _, line, parse in rows}
    return len(rows) > 1 and len(tabs) == 1 and tabs != {0}


def answer(tokenizer: Path, config: Path, request: Json, sources: list[Source]) -> Json:
    limits = read_limits(tokenizer, config, request["most_tokens"])
    columns = Columns(request["columns"], request["usual_columns"])
    rows = itertools.chain.from_iterable(read_rows(source, columns) for source in sources)
    most, skips_bad = request["most_passages"], request["skips_bad"]
    candidates: Iterator[tuple[int, Row]] = enumerate(rows)
    total = 0
    if request["seed"] is not None:
        # The second half stands in for those that turn out to be bad.
        drawn, total = draw(rows, most * 2 if skips_bad else most, request["seed"])
        candidates = iter(drawn if total > most else sorted(drawn, key=lambda entry: entry[0]))

    file_numbers = {id(source): number for number, source in enumerate(sources)}
    passages: dict[int, Json] = {}
    first_rows: list[Row] = []
    good = 0
    for place, row in candidates:
        source, number, content, parse = row
        passage = {"file": file_numbers[id(source)], "place": f"{source.unit} {number}"}
        try:
            passages[place] = passage | encode(tokenizer, limits, parse(content))
            good += 1
        except BadRow as error:
            passages[place] = passage | {"error": str(error)}
            if not skips_bad:
                break
        if len(first_rows) < 50:
            first_rows.append(row)
        if good == most:
            break
    return limits | {
        "passages": [passages[place] for place in sorted(passages)],
        "drawn_from": total if total > len(passages) else 0,
        "columns": sorted(set().union(*(source.columns for source in sources))),
        "rows_without_text": sum(source.rows_without_text for source in sources),
        "has_even_tabs": has_even_tabs(first_rows),
    }


def main() -> None:
    # Passages are tokenized one at a time, and a pool of threads would only take memory.
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    tokenizer, config = map(Path, sys.argv[1:])
    # A file's name need not be UTF-8, so the names are not in the JSON.
    names = [os.fsdecode(name) for name in (FOLDER / "files").read_bytes().split(b"\0")[:-1]]
    sources = [Source(Path(path), name) for path, name in zip(names[::2], names[1::2], strict=True)]
    request = json.loads((FOLDER / "request.json").read_bytes())
    try:
        result = answer(tokenizer, config, request, sources)
    except Refusal as refusal:
        result = {"error": str(refusal)}
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        packages = package if package == "pyarrow" else "tokenizers jinja2"
        result = {
            "error": f"this text needs the Python package `{package}`; run "
            f"`{sys.executable} -m pip install {packages}`"
        }
    except MemoryError:
        result = {"error": "out of memory while reading the text; put one passage on each line"}
    except OSError as error:
        result = {"error": f"cannot read `{error.filename}`: {error.strerror}; check the file"}
    try:
        text = json.dumps(result, ensure_ascii=False)
        (FOLDER / "answer.json").write_bytes(text.encode(errors="replace"))
    except OSError:
        # What is left is an answer that is cut short, which onnxq reports as a lack of room.
        return


if __name__ == "__main__":
    main()
