import csv
import re
import sqlite3
from contextlib import closing
from itertools import pairwise

import pytest

from tests.examples.support import complaint_of, output_of, running
from tests.support import PATIENCE


@pytest.fixture
def database(tmp_path):
    return tmp_path / "data.db"


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def rows_in(database, query="SELECT * FROM people"):
    with closing(sqlite3.connect(database)) as connection:
        connection.row_factory = sqlite3.Row
        return [dict(row) for row in connection.execute(query)]


def test_every_row_of_many_files_arrives_once_in_bounded_batches(database, save):
    files = [
        save("file,row\n" + "".join(f"{file},{row}\n" for row in range(100)), f"{file}.csv")
        for file in range(20)
    ]

    output = output_of("loader.py", database, "people", *files, "--batch", 300)

    assert output.endswith("Loaded 2,000 rows into people\n")
    totals = [int(total.replace(",", "")) for total in re.findall(r"Committed (\S+)", output)]
    assert 1 < max(after - before for before, after in pairwise([0, *totals])) <= 300
    loaded = [(int(row["file"]), int(row["row"])) for row in rows_in(database)]
    by_file = sorted(loaded, key=lambda row: row[0])  # stable, so each file's order is checked too
    assert by_file == [(file, row) for file in range(20) for row in range(100)]


def test_a_batch_that_does_not_fill_is_committed_while_the_input_is_open(database):
    with running("loader.py", database, "people", "/dev/stdin") as loader:
        print("name\nAnn", file=loader.stdin, flush=True)
        assert loader.stdout.readline() == "Committed 1 rows\n"
        assert rows_in(database) == [{"name": "Ann"}]
        loader.stdin.close()
        assert loader.wait(PATIENCE) == 0


def test_files_saved_in_different_ways_give_the_same_rows(database, save):
    forms = [
        "name,code\nZoë,007\n",
        "\ufeffname,code\r\nZoë,007\r\n",
        "name,code\rZoë,007",
        '"name","code"\n"Zoë","007"\n',
        "\n,\n name , code \n\nZoë,007\n,\n",
        'name, code\nZoë, "007"\n',
        "code,name\n007,Zoë\n",
        "name,code,,\nZoë,007,,\n",
        ",name,code\n,Zoë,007\n",
        "name,code\nZoë,007,\n",
    ]

    output_of("loader.py", database, "people", *(save(form, f"{n}.csv") for n, form in enumerate(forms)))

    assert rows_in(database) == [{"name": "Zoë", "code": "007"}] * len(forms)


def test_a_header_alone_loads_nothing(database, save):
    assert output_of("loader.py", database, "people", save("name,code\n")) == "There are no rows to load\n"


def test_options_describe_other_dialects(database, save):
    file = save("Staff\n\nname;pay\nZoë;1,5\n".encode("cp1252"))

    output_of("loader.py", database, "people", file, "--delimiter=;", "--encoding=cp1252", "--skip=1")

    assert rows_in(database) == [{"name": "Zoë", "pay": "1,5"}]


def test_names_and_values_stay_text(database, tmp_path):
    names = ["order", 'size in "', "it's", "a) --", "b; c", "?", ":d", "[e]", "two\nlines", "1"]
    with (tmp_path / "odd.csv").open("w", newline="") as file:
        csv.writer(file).writerows([names, names[::-1]])

    output_of("loader.py", database, 'my "table"', file.name)

    [row] = rows_in(database, 'SELECT * FROM "my ""table"""')
    assert list(row.values()) == names[::-1]
    assert [column["name"] for column in rows_in(database, """PRAGMA table_info('my "table"')""")] == names


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("a;b\n1;2\n", "line 1: .*--delimiter"),
        ("Staff\na,b\n1,2\n", "line 2: .*--skip"),
        ("Staff,\na,b\n1,2\n", "line 2: .*--skip"),
        ("a,A\n1,2\n", "line 1: .*repeats"),
        ("a,b\n1,2\n3\n", "line 3: 1 fields"),
        ('a,b\n1,"2\n3,4\n', "unexpected end of data"),
        ("a,b\né,2\n".encode("cp1252"), "--encoding"),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding"),
        ("", "no header"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(database, save, content, complaint):
    assert re.search(f"data.csv.*{complaint}", complaint_of("loader.py", database, "people", save(content)))


def test_files_must_exist_and_agree(database, save):
    first, second = save("a,b\n1,2\n"), save("a,c\n1,2\n", "other.csv")

    assert "another file's are" in complaint_of("loader.py", database, "people", first, second)
    assert "missing.csv" in complaint_of("loader.py", database, "people", first.with_name("missing.csv"))


def test_a_failed_batch_stops_the_readers_and_the_count_is_what_was_kept(database, save):
    rows_in(database, "CREATE TABLE people (id UNIQUE)")
    file = save("id\n" + "".join(f"{number % 25}\n" for number in range(1000)))

    complaint = complaint_of("loader.py", database, "people", file, "--batch", 10)

    assert len(rows_in(database)) > 0
    assert f"with {len(rows_in(database))} rows committed: UNIQUE constraint failed" in complaint
