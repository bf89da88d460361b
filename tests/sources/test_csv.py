import csv
import io
import random

import pytest

from tests.sources.reading import SECRET, read, refusal

ROWS = [{"id": "02134", "name": "NA", "note": None}, {"id": "2", "name": "Zoë", "note": "x"}]


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        ("id,name,note\n02134,NA,\n2,Zoë,x\n", [2, 3]),
        ("id;name;note\r\n02134;NA;\r\n2;Zoë;x", [2, 3]),
        ("id\tname\tnote\r02134\tNA\t\r2\tZoë\tx\r", [2, 3]),
        ('\ufeff"id"|"name"|"note"\n"02134"|"NA"|""\n"2"|"Zoë"|"x"\n', [2, 3]),
        ("sep=:\nid:name:note\n02134:NA:\n2:Zoë:x\n", [3, 4]),
        ('\n,,\nid,name,note\n\n02134,NA,\n,,\n  \n,\n"","",""\n2,Zoë,x\n\n', [5, 10]),
        ('Orders of 5" pipe,,\n"Made, today\n\nid,name,note\n02134,NA,\n2,Zoë,x\n', [5, 6]),
        (' ID , name, "note"\n02134,NA,\n2,Zoë,x\n', [2, 3]),
        ("id,name,note,,\n02134,NA,,,\n2,Zoë,x,,\n", [2, 3]),
    ],
)
def test_files_as_people_save_them_give_the_same_rows_with_their_real_lines(write, content, lines):
    result = read(write("a.csv", content))
    assert (result.rows, result.positions, result.unreadable) == (ROWS, lines, {})
    assert result.batches[0].untyped == {"id", "name", "note"}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.usefixtures("any_block_size")
def test_whatever_a_csv_writer_quotes_is_read_back(write, ending):
    pick = random.Random(1)
    pieces = ["a", "é", "😀", ",", '"', " ", ending, "\ufeff"]
    rows = [{"id": str(n), "text": "".join(pick.choices(pieces, k=pick.randint(1, 9)))} for n in range(300)]
    out = io.StringIO()
    csv.writer(out, lineterminator=ending).writerows([["text", "id"], *([row["text"], row["id"]] for row in rows)])
    result = read(write("a.csv", out.getvalue()))
    assert result.rows == rows
    assert result.positions[-1] == 301 + sum(row["text"].count(ending) for row in rows[:-1])


@pytest.mark.usefixtures("any_block_size")
def test_a_bad_row_is_set_aside_and_shifts_no_other(write):
    lines = [
        "id,a",
        "1,x",
        SECRET,
        f"3,{SECRET},y",
        "id,a",
        '5,5" pipe',
        f'6,"{SECRET}" x',
        '7,"two\nlines"',
        "\ufeffid,a",
    ]
    result = read(write("a.csv", "\n".join(lines) + "\n8,z"))
    assert [row["a"] for row in result.rows] == ["x", '5" pipe', "two\nlines", "z"]
    assert result.positions == [2, 6, 8, 11]
    assert result.unreadable == {
        3: "the row has 1 field where the header has 2",
        4: "the row has 3 fields where the header has 2",
        5: "the row repeats the header",
        7: 'a cell has text after its closing quote; inside quotes, write each " twice',
        10: "the row repeats the header",
    }


@pytest.mark.parametrize("later", ["3,y\n", '3,"y"\n4,z\n'])
@pytest.mark.usefixtures("any_block_size")
def test_a_quote_that_would_merge_rows_is_refused_with_its_line(write, later):
    path = write("a.csv", f'id,a\n1,x\n2,"{SECRET}\n' + "9,filler\n" * 30 + later)
    assert "line 3 opens a quote" in refusal(path)


def test_an_open_quote_in_the_header_is_refused(write):
    assert "quote in the header" in refusal(write("a.csv", f'id,"a\n1,{SECRET}\n2,"x"\n'))


def test_data_under_an_unnamed_column_is_not_dropped_unless_columns_are_chosen(write):
    path = write("a.csv", "id,a,\n1,x,\n2,y,z\n")
    assert "field 3 has a value but no name" in read(path).unreadable[3]
    assert read(path, columns=["id", "a"]).ids == ["1", "2"]


def test_a_space_after_every_separator_belongs_to_it(write):
    result = read(write("a.csv", 'a, id, b\n"x, y", 1, "p, ""q"", r"\n, 2,  z\n'))
    assert result.rows == [{"a": "x, y", "id": "1", "b": 'p, "q", r'}, {"a": None, "id": "2", "b": " z"}]
    assert "space after each separator" in result.source.notes[0]
    assert read(write("c.csv", 'a, id, b\nx, 1,"p, q"\n')).ids == ["1"]
    assert read(write("b.csv", "a,id\nx, 1\n")).ids == [" 1"]


def test_a_skipped_title_is_noted_without_its_text(write):
    [note] = read(write("a.csv", f"{SECRET}\nid,a\n1,x\n")).source.notes
    assert "line 2" in note
    assert SECRET not in note


def test_a_row_above_the_header_is_ambiguous_until_header_line_says(write):
    path = write("a.csv", f"0,{SECRET}\nid,a\n1,x\n")
    assert "header_line=2" in refusal(path)
    assert read(path, header_line=2).ids == ["1"]


def test_columns_are_listed_only_from_what_is_surely_a_header(write):
    assert '"Order ID", "total"' in refusal(write("a.csv", "Order ID,total\n1,2\n"), required=["order_id"])
    assert 'no header in its first 100 lines with "id"' in refusal(write("b.csv", f"{SECRET},b\nc,d\n"))


@pytest.mark.parametrize(
    ("header", "message"), [("id,a, a", 'more than one column named "a"'), ("ID,Id,a", "could be")]
)
def test_ambiguous_headers_are_refused(write, header, message):
    assert message in refusal(write("a.csv", f"{header}\n1,2,3\n"))


def test_an_exact_name_wins_over_one_in_another_case(write):
    assert read(write("a.csv", "ID,id\n1,2\n")).rows == [{"ID": "1", "id": "2"}]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.usefixtures("any_block_size")
def test_another_encoding_is_read_when_named(write, encoding):
    path = write("a.csv", ("id,a\n" + "1,Zoë €\n" * 50).encode(encoding))
    assert read(path, encoding=encoding).rows == [{"id": "1", "a": "Zoë €"}] * 50


@pytest.mark.usefixtures("any_block_size")
def test_undecodable_bytes_name_their_line_and_the_option(write):
    message = refusal(write("a.csv", b"id,a\n" + b"1,x\n" * 50 + SECRET.encode() + b",Zo\xeb\n"))
    assert "line 52" in message
    assert "encoding" in message


@pytest.mark.parametrize("content", ["", "\n\n", "id,a", "id,a\n", "sep=;\n"])
def test_a_file_without_rows_is_empty(write, content):
    assert read(write("a.csv", content)).rows == []


def test_short_rows_still_come_in_bounded_batches(write):
    result = read(write("a.csv", "id\n" + "1\n" * 70_000))
    assert [len(batch.rows) <= 32_768 for batch in result.batches] == [True] * 3
    assert sum(len(batch.rows) for batch in result.batches) == 70_000
