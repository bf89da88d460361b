import gzip

import pytest
import zstandard

from tests.sources.reading import parquet, read, refusal

CODECS = pytest.mark.parametrize(("suffix", "compress"), [("gz", gzip.compress), ("ZST", zstandard.compress)])


@CODECS
def test_every_member_is_read(write, suffix, compress):
    assert read(write(f"a.csv.{suffix}", compress(b"id\n1\n") + compress(b"") + compress(b"2\n"))).ids == ["1", "2"]


@CODECS
def test_a_file_cut_anywhere_inside_a_member_is_refused(write, suffix, compress):
    first, second = compress(b'{"id":1}\n'), compress(b'{"id":2}\n')
    for size in {*range(len(first + second))} - {len(first)}:
        assert "truncated" in refusal(write(f"a.jsonl.{suffix}", (first + second)[:size]))


def test_a_bomb_is_refused_once_past_the_free_allowance(write):
    frame = zstandard.compress((b"1" * 1023 + b"\n") * 4096)
    assert "max_expansion" in refusal(write("a.csv.zst", zstandard.compress(b"id\n") + frame * 10_000))


@pytest.mark.parametrize(
    ("name", "start"), [("a.csv", b"id\n"), ("a.csv", b'id\n"'), ("a.json", b'{"id":1}\n'), ("a.json", b'["')]
)
def test_an_endless_record_is_refused(write, name, start):
    path = write(name + ".zst", zstandard.compress(start) + zstandard.compress(b"x" * (1 << 20)) * 10_000)
    assert "more than 16 MiB" in refusal(path)


@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.ion"])
def test_parquet_under_another_name_is_named_for_what_it_is(write, name):
    assert 'format="parquet"' in refusal(write(name, parquet({"id": [1]})))
