"""Load CSV files with the same columns into one SQLite table. Every row under the header is loaded, as text.

The files are parsed in parallel, and one writer commits their rows in batches. A batch that is slow to fill is
committed as it is, so a pipe can be loaded while it is being written. An error leaves earlier batches in place.
"""

import argparse
import csv
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from ftgo import Chan, Receiver, Sender, select, time
from ftgo.context import Context
from ftgo.sync import ErrGroup, Once

type Row = dict[str, str]

LONGEST_DELAY = 0.2  # seconds from a batch's first row to its commit
OPEN_FILES = 16


class BadFile(Exception):
    pass


@dataclass
class Parser:
    delimiter: str
    encoding: str
    skip: int
    first_header: Once = field(default_factory=Once)

    def check_header(self, names: list[str]) -> None:
        if not names:
            raise ValueError("there is no header")
        if "\0" in "".join(names):
            raise UnicodeError("the header has NUL characters, as UTF-16 does")
        if len(names) == 1 and set(names[0]) & set(",;\t|"):
            raise ValueError(f"the header is the single column {names[0]!r}; try --delimiter or --skip")
        if len({name.lower() for name in names}) < len(names):
            raise ValueError(f"the header {names} repeats a name")
        expected = self.first_header.do(lambda: names)
        if set(names) != set(expected):
            raise ValueError(f"the columns are {names}, but another file's are {expected}")

    def parse(self, records: Iterator[list[str]]) -> Iterator[Row]:
        filled = (record for record in islice(records, self.skip, None) if "".join(record).strip())
        header = next(filled, [])
        columns = {place: name.strip() for place, name in enumerate(header) if name.strip()}
        self.check_header(list(columns.values()))
        needed = max(columns) + 1
        for record in filled:
            # Spreadsheets save empty columns, but a value with no name must not be dropped.
            unnamed = [value for place, value in enumerate(record) if place not in columns and value.strip()]
            if unnamed or len(record) < needed:
                problem = f"{unnamed[0]!r} has no name in" if unnamed else f"{len(record)} fields under"
                raise ValueError(f"{problem} the header {header}; check --delimiter and --skip")
            yield {name: record[place] for place, name in columns.items()}

    def read(self, path: Path, rows: Sender[Row], ctx: Context) -> None:
        with path.open(encoding=self.encoding, newline="") as file:
            records = csv.reader(file, delimiter=self.delimiter, skipinitialspace=True, strict=True)
            try:
                for row in self.parse(records):
                    rows.send(row, ctx=ctx)
            except UnicodeError as error:
                raise BadFile(f"{path}: {error}; name its encoding with --encoding") from error
            except (ValueError, csv.Error) as error:
                raise BadFile(f"{path}, line {records.line_num}: {error}") from error

    def read_all(self, paths: list[Path], rows: Sender[Row], ctx: Context) -> None:
        with rows, ErrGroup(ctx, limit=OPEN_FILES) as readers:  # if a reader fails, the writer gets its error
            for path in paths:
                readers.go(self.read, path, rows, readers.ctx)


def next_batch(rows: Receiver[Row], size: int) -> list[Row]:
    """Waits for a row, then takes more until the batch is full or due. It is empty once `rows` has ended."""
    batch: list[Row] = []
    due = None
    while len(batch) < size:
        match select(rows, due):
            case 0, row, True:
                batch.append(row)
                due = due or time.after(LONGEST_DELAY)
            case _:
                break
    return batch


def quote(name: str) -> str:
    """Names cannot be bound as parameters. In this form, SQL reads any text as a name."""
    return '"' + name.replace('"', '""') + '"'


def insert(database: sqlite3.Connection, table: str, batch: list[Row]) -> None:
    names = list(batch[0])
    columns = ", ".join(map(quote, names))
    definitions = ", ".join(f"{quote(name)} TEXT" for name in names)
    with database:
        database.execute(f"CREATE TABLE IF NOT EXISTS {quote(table)} ({definitions})")
        database.executemany(
            f"INSERT INTO {quote(table)} ({columns}) VALUES ({', '.join('?' * len(names))})",
            ([row[name] for name in names] for row in batch),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", type=Path)
    parser.add_argument("table")
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--batch", type=int, default=5000, help="rows in a commit (default: %(default)s)")
    parser.add_argument("--delimiter", default=",", help="default: %(default)s")
    parser.add_argument("--encoding", default="utf-8-sig", help="default: UTF-8")
    parser.add_argument("--skip", type=int, default=0, help="rows above the header (default: %(default)s)")
    options = parser.parse_args()
    if options.batch < 1 or options.skip < 0 or len(options.delimiter) != 1:
        parser.error("--batch must be at least 1, --skip at least 0, and --delimiter one character")

    csv.field_size_limit(sys.maxsize)
    files = Parser(options.delimiter, options.encoding, options.skip)
    committed = 0
    try:
        with closing(sqlite3.connect(options.database)) as database, ErrGroup() as group:
            rows = Chan[Row](options.batch)  # bounded: parsers wait for a slow disk
            group.go(files.read_all, options.files, rows.sender, group.ctx)
            while batch := next_batch(rows.receiver, options.batch):
                insert(database, options.table, batch)
                committed += len(batch)
                print(f"Committed {committed:,} rows", flush=True)
    except (BadFile, OSError, LookupError, sqlite3.Error) as error:
        sys.exit(f"Stopped with {committed:,} rows committed: {error}")
    print(f"Loaded {committed:,} rows into {options.table}" if committed else "There are no rows to load")


if __name__ == "__main__":
    main()
