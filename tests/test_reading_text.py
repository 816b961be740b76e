"""Text, from whatever a user has. All the files here are synthetic."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import random
import subprocess
import sys
import zipfile
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from conftest import refused, sentences
from xopen import xopen

import nextword
from nextword import Aligned, Table, TextFile, limits
from nextword.formats import files
from nextword.formats.checks import training_chunks
from nextword.formats.lines import files_in, read_lines, text_with
from nextword.formats.pairs import files_behind
from nextword.training.data.corpus import Corpus

CLEAN = "the café\nthe end\n"
LINES = ["The café is shut, she says.", 'He said "no".']


def read(text, **options):
    return list(read_lines(text_with(text, **options)))


def for_training(text, **options):
    return b"".join(training_chunks(text_with(text, **options))).decode().splitlines()


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


@pytest.mark.parametrize("chunk_bytes", [2, 3, 5, 64])
def test_lines_do_not_depend_on_where_reads_fall(chunk_bytes, write, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_BYTES", chunk_bytes)
    rng = random.Random(chunk_bytes)
    lines = ["".join(rng.choices("aé中😀 ", k=rng.randrange(6))) for _ in range(60)] + ["last"]
    for encoding in ("utf-8", "utf-16-le"):
        assert (
            list(read_lines(TextFile(write("f", ("\ufeff" + "\r\n".join(lines)).encode(encoding)), encoding))) == lines
        )


@pytest.mark.parametrize("tokens", ["word", "char", "subword"])
def test_files_as_people_save_them_give_the_same_model(tokens, write):
    def files(path, **options):
        model = nextword.train_language_model(path, arch="ngram", tokens=tokens, **options)
        return {name: bytes(memoryview(data)) for name, data in model.saved.files.items()}

    clean = files(write("clean", CLEAN))
    write("folder/.hidden", "junk"), write("folder/a.txt", "the café")
    for path in (
        write("with spaces.txt", "\ufeffthe café\r\nthe end\r\n"),
        write("unended", CLEAN.rstrip()),
        write("z.gz", gzip.compress(CLEAN.encode())),
        write("loose", "\n the cafe\u0301 \n\t\n\ufeffthe end\n\n"),
        write("folder/b/c.txt", "the end").parents[1],
        iter(["the café\n", "the end"]),
        CLEAN,
    ):
        assert files(path) == clean
    assert files(write("latin", CLEAN.encode("cp1252")), encoding="cp1252") == clean


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("f.txt", "fine\ncafé\n".encode("cp1252"), r"f\.txt, line 2, is not valid utf-8.*--encoding"),
        ("f", b"%PDF-1.7\n\xe2\xe3", "is a PDF document"),
        ("f.txt", "fine\n".encode("utf-16-le"), "line 1.*--encoding"),
        ("f.txt", b"", "no text"),
        ("f.txt", b" \n\n", "no text"),
        ("f.txt", b"one\rtwo\rthree\r", "CR alone"),
        ("f.gz", gzip.compress(b"text\n" * 99)[:-9], "Cannot read"),
        ("f.txt", b"fine\n" + b"x" * 1_100_000, "line 2, is over the limit of 1,000,000 bytes"),
    ],
    ids=list(map(str, range(8))),
)
@pytest.mark.parametrize("arch", ["lstm", "ngram"])
def test_unreadable_text_names_the_cause(arch, name, content, message, write):
    with refused(message):
        nextword.train_language_model(write(name, content), arch=arch)


def test_a_fault_far_into_a_file_is_named_by_its_line(write):
    with refused("line 200,001, is not valid utf-8"):
        read(write("f", "café\n".encode() * 200_000 + b"caf\xe9\n"))


def test_blocks_do_not_depend_on_how_the_text_was_read(write):
    lines = sentences(30_000)
    with Corpus.of_lines(lines, False) as listed, Corpus.of_lines(write("t", "\r\n".join(lines)), False) as read:
        blocks = list(read.blocks())
        assert blocks == list(listed.blocks())
        assert len(blocks) > 2
        assert [line for (block,) in blocks for line in block] == lines


def test_one_string_is_never_a_list_of_letters():
    with refused("a path, or a list of lines"):
        nextword.train_language_model("hi there")
    with refused(r"not a .source, target. pair"):
        nextword.train_translator(["ab", "cd"])


@pytest.mark.parametrize("name", ["text", "text.gz", "text.txt.xz"])
def test_compression_and_utf16_are_known_by_content(name, write, tmp_path):
    with xopen(tmp_path / "made.zst", "wb", threads=0) as file:
        file.write(data := CLEAN.encode())
    packed = [gzip.compress(data), bz2.compress(data), lzma.compress(data), (tmp_path / "made.zst").read_bytes()]
    for content in (data, *packed, CLEAN.encode("utf-16"), gzip.compress(("\ufeff" + CLEAN).encode("utf-16-be"))):
        assert read(write(name, content)) == CLEAN.splitlines()
    assert read(write(name, CLEAN.encode("utf-32")), encoding="utf-32") == CLEAN.splitlines()


def test_a_zip_is_a_folder_with_a_limit(write, monkeypatch):
    members = {"b/c.jsonl.gz": gzip.compress(b'{"text": "two"}'), "a.txt": "one", "__MACOSX/a": b"\0", "b/.x": "no"}
    assert read(write("all.zip", zipped(members))) == ["one", "two"]
    with refused(r"bad\.zip/a\.txt, line 1"):
        read(write("bad.zip", zipped({"a.txt": b"\xe9\n"})))
    monkeypatch.setattr(limits, "SMALL_ARCHIVE_BYTES", 1_000)
    for name in ("bomb.zip", "bomb.xlsx"):
        with refused("limit of 200 times its size"):
            read(write(name, zipped({"a": "a\n" * 500_000})))


@pytest.mark.parametrize("suffix", ["zip", "xlsx", "parquet", "tmx", "xlf", "po", "mo", "json", "jsonl"])
def test_a_damaged_file_is_named(suffix, write):
    with refused(rf"damaged\.{suffix}"):
        read(write(f"damaged.{suffix}", "not what its name says\n"))


SRT = "1\r\n00:00:01,000 --> 00:00:02,000\r\n<i>The café is shut,</i>\r\nshe says.\r\n\r\n2\r\n00:00:03,000 --> "
VTT = "WEBVTT\n\nNOTE no text\n\nfirst\n00:01.000 --> 00:02.000 line:0\n<v Ann>The café is shut, she says.\n\nnext\n"


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.jsonl", [json.dumps({"id": "x1", "title": "A", "text": line}) for line in LINES], {}),
        ("a.jsonl", [json.dumps({"id": "x1", "at": "2021-03-01T10:00", "body": line}) for line in LINES], {}),
        ("a.jsonl", [json.dumps({"text": "\n".join(LINES)})], {}),
        ("a", [json.dumps({"text": "no", "post": {"body": line}}) for line in LINES], {"field": "post.body"}),
        ("a.json", [json.dumps({"text": line}) for line in LINES], {}),
        ("a.json", json.dumps({"version": 1, "data": [{"text": line} for line in LINES]}, indent=1), {}),
        ("a.json", json.dumps(LINES), {}),
        ("a.json", json.dumps({"id": {0: 7, 1: 8}, "text": dict(enumerate(LINES))}), {}),
        ("a.csv", 'id,body\r1,"The café is shut, she says."\r2,"He said ""no""."\r', {}),
        ("a.csv", 'Posts\n\nBy;Text\nAnn;The café is shut, she says.\nBo;"He said ""no""."\n', {}),
        ("a.csv", 'text\nThe café is shut, she says.\n"He said ""no""."\n', {}),
        ("a.csv", 'My posts\n\nText\n"The café is shut, she says."\n"He said ""no""."\n', {}),
        ("a.csv", ',0\n0,"The café is shut, she says."\n1,"He said ""no""."\n', {}),
        ("a.txt", 'by,body\nAnn,"The café is shut, she says."\nBo,"He said ""no""."\n', {"field": "body"}),
        ("a.tsv", [f"some label\t{line}" for line in LINES], {"field": "2"}),
        ("a.csv", LINES, {"format": "txt"}),
        ("a.txt", LINES, {"field": "body"}),
        ("a.srt", SRT + '00:00:04,000\r\n{\\an8}He said "no".', {}),
        ("a.vtt", VTT + "00:03.000 --> 00:04.000\nHe <00:03.200>said <00:03.500>&quot;no&quot;.\n", {}),
        ("a", [f"<s> {line} </s>" for line in LINES], {}),
        ("a", 'The café is\n  shut, she says. He\nsaid "no".\n', {"sentences": True}),
    ],
)
def test_every_form_gives_the_clean_lines(name, content, options, write):
    assert read(write(name, content), **options) == for_training(write(name, content), **options) == LINES


class Frame:
    """As much of a pandas DataFrame as is read."""

    columns = ("id", "text")

    def __iter__(self):
        return iter(self.columns)

    def itertuples(self, index, name):
        return enumerate(LINES)


def test_records_from_python_and_parquet_give_their_rows(tmp_path):
    table = pyarrow.table({"id": [1, 2], "text": LINES})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet", row_group_size=1)
    for text in (Frame(), {"text": LINES}, table, table.to_pylist(), iter(table.to_pylist()), tmp_path / "a.parquet"):
        assert read(text) == LINES
    assert read({"title": ["A", "B"], "body": LINES}, field="body") == LINES
    assert "café" in nextword.train_language_model(Frame(), arch="ngram", tokens="word").vocabulary
    with refused(r"title, body\. Give --field"):
        read({"title": ["A", "B"], "body": LINES})
    with refused("differ in length"):
        read({"id": [1], "text": LINES})


def test_strings_in_a_list_are_lines_unless_all_name_files(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("a.txt", "one"), write("notes", "two")
    for names in (["a.txt", "notes"], iter(["notes"]), ["missing.txt"]):
        with refused(r"name files.*pathlib\.Path"):
            read(names)
    assert read([Path("a.txt"), Path("notes")]) == ["one", "two"]
    assert read(["notes", "and more"]) == ["notes", "and more"]
    assert read(["a.txt\n"]) == ["a.txt"]


def test_a_folder_follows_links_once_and_leaves_out_outputs(write, tmp_path):
    folder = write("notes/a.txt", "one").parent
    (folder / "b").symlink_to(write("elsewhere/b.txt", "two").parent)
    for name, target in {"b/back": folder, "c": tmp_path / "elsewhere", "d.txt": folder / "a.txt", "up": ".."}.items():
        (folder / name).symlink_to(target)
    outputs = (write("notes/lm.arpa", "output"), write("notes/out/x/y.txt", "output").parents[1])
    assert [file.path.name for file in files_in(folder, outputs)] == ["a.txt", "b.txt"]
    assert read(folder, without=outputs) == read([folder], without=outputs) == ["one", "two"]
    assert len(files_in(folder, [folder])) == 4  # An output that holds the whole input must be seen to replace it.


def test_the_files_behind_any_input_are_listed(write):
    one, two = write("in/a.txt", "x"), write("in/b.txt", "y")
    for data in (one.parent, [one, "a line", TextFile(two)], Aligned(str(one), two), Table(one.parent)):
        assert files_behind(data) == [one, two]
    assert files_behind(text_with(iter([one, two]))) == [one, two]
    lines = iter(["a line"])
    assert files_behind(lines) == files_behind("some\ntext") == files_behind(TextFile("-")) == []
    assert list(lines) == ["a line"]


def test_sentences_are_joined_and_split():
    wrapped = ["A Title", "", "Dr. Lee met a well-", "known man. He left", "at 3.5 m/s!", "", "他来了。我", "走了。"]
    expected = ["A Title", "Dr. Lee met a well-known man.", "He left at 3.5 m/s!", "他来了。", "我走了。"]
    assert read(wrapped, sentences=True) == expected
    assert read(["It goes", "on and on. And"] * 9_000, sentences=True)[1:-1] == ["And It goes on and on."] * 8_999
    assert read({"text": ["No stop", "One. Two."]}, sentences=True) == ["No stop", "One.", "Two."]


TREEBANK = ["# text = It's here.", *(f"{n}\t{word}" + "\t_" * 8 for n, word in enumerate(["It", "'s", "here", "."], 1))]


@pytest.mark.parametrize(
    ("name", "content", "looks", "cure", "cured"),
    [
        ("text", ["a-001 the cat", "a-002 a dog", "b-001 the end"], "Kaldi", "kaldi", "the cat"),
        ("a.conllu", TREEBANK, "CoNLL-U", "treebank", "It's here."),
        ("a.tsv", ["cat\t30", "dog\t2", "end\t1"], "word counts", "counts", "cat"),
        ("a", ["   30 cat", "    2 dog", "    1 end"], "word counts", "counts", "cat"),
        ("a", ['{"text": "the cat"}'], "JSON Lines", "jsonl", "the cat"),
        ("a", ["1", "00:00:01,000 --> 00:00:02,000", "the cat"], "subtitles", "srt", "the cat"),
    ],
)
def test_training_alone_refuses_an_ambiguous_file_and_its_cures_work(name, content, looks, cure, cured, write):
    path = write(name, content)
    with refused(rf"looks like .*{looks}.* --format {cure}\b.*--format txt"):
        for_training(path)
    assert for_training(path, format=cure)[0] == cured
    assert for_training(path, format="txt") == read(write("plain", content)) == content


def test_training_gives_notices_and_a_sample(write, caplog):
    caplog.set_level("INFO", "nextword")
    for_training(write("plain", sentences(300)))
    assert [record.levelname for record in caplog.records] == ["INFO"] and sentences(300)[0] in caplog.text
    wrapped = write("wrapped", ["the lamp in the hall. Then the baker carries the bread to"] * 20)
    for_training(wrapped, sentences=True)
    assert "--sentences" not in caplog.text
    for_training(wrapped), for_training(["it &apos;s a bas@@ ket"])
    assert all(notice in caplog.text for notice in ("--sentences", "'&apos;'", "'bas@@'"))


def test_a_long_field_leaves_the_limit_of_csv_alone(write):
    before = csv.field_size_limit()
    assert read(write("a.csv", ["id,text", "1," + "long " * 50_000 + "end"]))[0].endswith("long end")
    assert csv.field_size_limit() == before < 250_000


@pytest.mark.parametrize(
    ("options", "writes"),
    [("", ["a\n", "b\n"]), ("field='text'", ['{"text": "a"}\n', '{"text": "b"}\n']), ("format='csv'", ["a\n", "b\n"])],
)
def test_standard_input_gives_each_line_as_it_is_written(options, writes):
    script = (
        "from nextword.formats.lines import TextFile, read_lines\n"
        f"for line in read_lines(TextFile('-', {options})): print(line, flush=True)"
    )
    command = [sys.executable, "-c", f"import faulthandler; faulthandler.dump_traceback_later(60, exit=True)\n{script}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for line, expected in zip(writes, ["a\n", "b\n"]):
            os.write(process.stdin.fileno(), line.encode())
            assert process.stdout.readline() == expected


def test_the_readers_import_no_library_until_a_file_needs_it():
    modules = ", ".join(f"nextword.formats.{name}" for name in ("blocks", "checks", "glossary", "word_lists"))
    done = subprocess.run([sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"], capture_output=True)
    loaded = set(done.stdout.decode().split())
    assert "nextword.formats.tables" in loaded
    assert not loaded & {"numpy", "xopen", "lxml", "polib", "pyarrow", "python_calamine", "sentencex", "webencodings"}
