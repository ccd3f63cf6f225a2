import csv
import pathlib
import resource
import subprocess
import sys

import pytest

from envkit import loops


def rows(path):
    limit = csv.field_size_limit(10**7)
    try:
        with open(path, newline="", encoding="utf-8-sig") as file:
            header, *found = csv.reader(file)
    finally:
        csv.field_size_limit(limit)
    return [{k: v for k, v in zip(header, row, strict=False) if v} for row in found]


@pytest.mark.slow
def test_processes_that_share_a_file_keep_their_columns(tmp_path):
    code = """if True:
        import sys
        from envkit import loops
        logger = loops.CSVLogger(sys.argv[1])
        for n in range(200):
            logger.write({f"{sys.argv[2]}{n // 20}": n})"""
    path = tmp_path / "log.csv"
    writers = [subprocess.Popen([sys.executable, "-c", code, path, name]) for name in "ab"]
    assert [writer.wait() for writer in writers] == [0, 0]
    expected = [(f"{name}{n // 20}", str(n)) for name in "ab" for n in range(200)]
    assert sorted(pair for row in rows(path) for pair in row.items()) == sorted(expected)


def test_a_row_that_a_full_disk_cut_is_taken_back(tmp_path):
    logger = loops.CSVLogger(path := tmp_path / "log.csv")
    logger.write({"a": 1, "b": 2})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 3, limits[1]))
    try:
        with pytest.raises(OSError):
            logger.write({"a": 12345, "b": 4})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    logger.write({"a": 5, "b": 6})
    assert rows(path) == [{"a": "1", "b": "2"}, {"a": "5", "b": "6"}]


@pytest.mark.parametrize("key", ["b", "c"])
@pytest.mark.parametrize("tail", ["1", "1,x", '1,5" pipe\n', '"1","x"'])
def test_a_row_that_a_kill_cut_does_not_swallow_the_next(tmp_path, tail, key):
    (path := tmp_path / "log.csv").write_text(f"\ufeffa,b\n{tail}", encoding="utf-8")
    logger = loops.CSVLogger(path)
    logger.write({"a": 2, key: 'y,"\n'})
    logger.write({"a": 3})
    assert rows(path)[1:] == [{"a": "2", key: 'y,"\n'}, {"a": "3"}]
    assert rows(path)[0]["a"] == "1"


def test_links_modes_and_the_folder_are_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (kept := tmp_path / "kept.csv").touch(0o600)
    (tmp_path / "log.csv").symlink_to(kept)
    logger = loops.CSVLogger("log.csv")
    logger.write({"a": "x" * 200_000})
    monkeypatch.chdir(tmp_path.parent)
    logger.write({"b": 2})
    assert rows(kept) == [{"a": "x" * 200_000}, {"b": "2"}]
    assert (tmp_path / "log.csv").is_symlink() and kept.stat().st_mode & 0o777 == 0o600


def test_text_is_no_formula(tmp_path):
    logger = loops.CSVLogger(path := tmp_path / "log.csv")
    for _ in range(2):
        logger.write({"=a": "=1+1", "b": "@x", "c": "-1+A1", "d": -2, "e": "-2.5e3", "f": "a=b"})
    expected = {"'=a": "'=1+1", "b": "'@x", "c": "'-1+A1", "d": "-2", "e": "-2.5e3", "f": "a=b"}
    assert rows(path) == [expected] * 2


@pytest.mark.parametrize(
    "saved, cause",
    [
        (b"a;b\r\n1;2\r\n", "not separated by commas"),
        (b"a\tb\n1\t2\n", "not separated by commas"),
        (b"sep=,\r\na,b\r\n1,2\r\n", "a name is blank or repeated"),
        (b"a,b,a\n1,2,3\n", "a name is blank or repeated"),
        (b"Run 7\na,b\n1,2\n", "longer than the first"),
        (b"Run 7,seed 3\na,b\n1,2\n", "not in the first row"),
        (b"a,b\n1,2,looks odd\n", "'looks odd'] is longer than the first"),
        (b'a,b\n1,"x', "not valid CSV"),
        ("a,b\nRené,1\n".encode("cp1252"), "not UTF-8"),
        ("a,b\n1,2\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_and_left_as_it_was(tmp_path, saved, cause):
    path = tmp_path / "log.csv"
    path.write_bytes(saved)
    with pytest.raises(ValueError, match=cause):
        loops.CSVLogger(path).write({"a": 3, "b": 4})
    assert path.read_bytes() == saved


def test_spaces_typed_around_a_name_make_no_new_column(tmp_path):
    path = tmp_path / "log.csv"
    path.write_bytes(b"a, b\r\n1,2\r\n")
    loops.CSVLogger(path).write({"b": 4, "a": 3})
    assert path.read_bytes() == b"a, b\r\n1,2\r\n3,4\r\n"


def test_a_note_typed_during_a_run_is_noticed(tmp_path):
    logger = loops.CSVLogger(path := tmp_path / "log.csv")
    logger.write({"a": 1})
    path.write_bytes(path.read_bytes() + b"2,looks odd\r\n")
    with pytest.raises(ValueError, match="looks odd"):
        logger.write({"a": 3})


def test_a_new_column_keeps_the_names_and_the_byte_order_mark(tmp_path):
    (path := tmp_path / "log.csv").write_bytes("\ufeffloss \nZoë\n".encode())
    for row in ({"steps": 2}, {"loss ": 3}):
        loops.CSVLogger(path).write(row)
    assert path.read_bytes().decode() == "\ufeffloss ,steps\r\nZoë,\r\n,2\r\n3,\r\n"


def test_no_object_prints_as_a_formula(tmp_path):
    row = {"a": ValueError("=1+1"), "b": pathlib.PurePath("@x"), "c": float("-inf")}
    loops.CSVLogger(path := tmp_path / "log.csv").write(row)
    assert rows(path) == [{"a": "'=1+1", "b": "'@x", "c": "-inf"}]
