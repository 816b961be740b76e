"""Records in blocks, for scoring and filtering."""

import datetime
import json

import pyarrow
import pyarrow.parquet
import pytest
from conftest import refused

from nextword import Aligned, Table, TextFile, limits
from nextword.formats import files
from nextword.formats.blocks import pair_blocks, text_blocks


def joined(blocks, name):
    return [item for block in blocks for item in getattr(block, name)]


def without_second(blocks):
    return b"".join(block.kept([number != 1 for number in range(len(block.texts))]) for block in blocks).decode()


@pytest.mark.parametrize(
    ("name", "header", "records", "texts", "fields"),
    [
        ("a", "", ["u-001 one", "", "u-003  two "], ["u-001 one", "", "u-003  two "], {}),
        ("a", "", ["<s> a </s>", "<s> b </s>", "<s> </s>"], ["a", "b", ""], {}),
        ("a.jsonl", "", ['{"n":1.50, "text":"\\u00e9\\nb"}', '{"text":""}'], ["é\nb", ""], {"n": 1.5, "text": "é\nb"}),
        ("a.csv", "n;text\n", ['01;"a\nb"', "2;c", '3;"d"'], ["a\nb", "c", "d"], {"n": "01", "text": "a\nb"}),
    ],
)
def test_records_are_kept_as_they_were(name, header, records, texts, fields, write):
    blocks = list(text_blocks(write(name, header + "\n".join(records) + "\n")))
    assert joined(blocks, "texts") == texts and joined(blocks, "fields")[0] == fields
    assert joined(blocks, "originals") == [f"{record}\n".encode() for record in records]
    assert without_second(blocks) == header + "".join(f"{record}\n" for record in [records[0], *records[2:]])


def test_other_formats_are_kept_as_json_lines(tmp_path):
    columns = {"text": ["é", "b"], "day": [datetime.date(2021, 3, 1)] * 2, "score": [float("nan"), 1.0]}
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
    assert without_second(text_blocks(tmp_path / "a.parquet")) == '{"text": "é", "day": "2021-03-01", "score": null}\n'


@pytest.mark.parametrize("chunk_bytes", [7, 64])
def test_a_bad_record_is_skipped_counted_and_named(chunk_bytes, write, caplog, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", 100)
    monkeypatch.setattr(files, "CHUNK_BYTES", chunk_bytes)
    bad = {
        b"null": "is null",
        b'{"other": "a"}': "",
        b'{"text": ': "is not valid JSON",
        b"[1]": "is not a record",
        b'{"text": null}': "has no text in the field 'text'",
        b'{"text": "\\ud800"}': "holds a lone surrogate",
        b'{"text": "\xed\xa0\x80"}': "holds a lone surrogate",
        json.dumps({"text": "long " * 99}).encode(): "is over the limit of 100 bytes",
    }
    path = write("a", b"\n".join([*bad, b'{"text": "good"}', b"", b"null"]))
    blocks = list(text_blocks(TextFile(path, field="text")))
    assert (joined(blocks, "texts"), joined(blocks, "numbers")) == (["good"], [9])
    assert joined(blocks, "skipped") == [*range(1, 9), 11]
    assert all(f"line {number}, {fault}" in caplog.text for number, fault in enumerate(bad.values(), 1))
    assert "Skipped 9 records of 10" in caplog.text


def test_a_document_may_be_longer_than_a_line(write):
    document = "word " * limits.LINE_BYTES
    assert joined(text_blocks(write("a.jsonl", json.dumps({"text": document}))), "texts") == [document]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", ['{"id": 1, "body": "a"}'] * 3, "fields are: id, body"),
        ("a.csv", ["id,body", "1,a"], "fields are: id, body"),
        ("a.txt", ["plain"], "no field 'text'"),
    ],
)
def test_a_file_that_lacks_the_field_is_refused(name, content, message, write):
    with refused(message):
        list(text_blocks(TextFile(write(name, content), field="text")))


def test_a_header_comes_once_and_blocks_stay_small(write, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_BYTES", 64)
    table = write("a.tsv", ["de\ten\tnote"] + [f" Tür {number}\tdoor {number}\tx" for number in range(99)])
    blocks = list(pair_blocks(table))
    assert max(len(block.sides) for block in blocks) < 9 and blocks[0].sides[0] == ("Tür 0", "door 0")
    assert b"".join(block.kept([True] * 99) for block in blocks) == table.read_bytes()


def test_other_pairs_come_as_records(write):
    assert without_second(pair_blocks(Aligned(["a", "b"], ["A", "B"]))) == '{"source": "a", "target": "A"}\n'
    table = Table(write("a", "a\tA\n\nb\n"), header=False, keep_blank=True)
    assert joined(pair_blocks(table), "sides") == [("a", "A"), ("", ""), ("b", "")]
