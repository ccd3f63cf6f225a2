"""A CSV file that several writers add rows and columns to."""

from __future__ import annotations

import csv
import io
import os
import pathlib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, BinaryIO

from envkit._files import appending, atomic_write

# What a spreadsheet takes for a formula, but for a signed number.
_FORMULA = re.compile(r"(?![+-][\d.]+(e[+-]?\d+)?\Z)[=+\-@\t\r]", re.IGNORECASE)
_QUOTED = rb'"[^"]*(?:""[^"]*)*'
# Whole fields, and then one whose closing quote is yet to come.
_ENDS_IN_QUOTES = re.compile(rb'(?:(?:%s"(?!")|(?!"))[^,]*,)*%s' % (_QUOTED, _QUOTED))


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _line(cells: Iterable[Any]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().encode(errors="backslashreplace")


def _records(file: BinaryIO) -> Iterator[bytes]:
    """Each row from here on, unparsed, so that its values may have any length.

    The last is made whole, if a writer was killed in it.
    """
    lines, is_open = [], False
    for line in file:
        lines.append(line)
        if b'"' in line:
            is_open = bool(_ENDS_IN_QUOTES.fullmatch(b'"' * is_open + line))
        if not is_open and line.endswith(b"\n"):
            yield b"".join(lines)
            lines = []
    if lines:
        yield b"".join(lines) + b'"' * is_open + b"\r\n"


class CsvFile:
    """Reads the header anew for each row, since another writer may have changed it."""

    def __init__(self, path: pathlib.Path) -> None:
        self._path = path
        # The file's identity and header at this writer's last row, and where that row ended.
        self._known: tuple[Any, int] = None, 0
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("ab").close()

    def add(self, row: Mapping[str, Any]) -> None:
        with appending(self._path) as file:
            file.seek(0)
            header = next(_records(file), b"")
            columns = self._columns(header, row)
            cells = {key if key in columns else _as_text(key): value for key, value in row.items()}
            new = [key for key in cells if key not in columns]
            line = _line(_as_text(cells.get(key)) for key in columns + new)
            if not new:
                self._append(file, header, line)
            elif not header:
                file.write(_line(new) + line)
            else:
                with atomic_write(self._path) as wider:
                    wider.write(_line(columns + new))
                    padding = b"," * len(new) + b"\r\n"
                    wider.writelines(item.rstrip(b"\r\n") + padding for item in _records(file))
                    wider.write(line)
                    file.close()  # Windows replaces no file that is open.

    def _columns(self, header: bytes, row: Mapping[str, Any]) -> list[str]:
        text = header.decode("utf-8-sig")
        try:
            columns = next(csv.reader([text]))
        except csv.Error:
            raise ValueError(
                f"{self._path}: its lines end in a carriage return alone. Save it as plain CSV."
            ) from None
        if text.startswith("sep="):
            raise ValueError(
                f"{self._path}: it begins with `sep=`, not a header. Delete that line."
            )
        if len(columns) == 1 and columns[0] not in row and re.search(r"[;\t]", text):
            raise ValueError(
                f"{self._path}: its columns are not separated by commas. Save it with commas, "
                "or log to a new file."
            )
        return [name if name in row else name.strip() for name in columns]

    def _append(self, file: BinaryIO, header: bytes, line: bytes) -> None:
        status = os.fstat(file.fileno())
        identity = status.st_ino, header
        known, start = self._known
        start = file.seek(start if known == identity and start <= status.st_size else 0)
        missing = b""
        for record in _records(file):
            missing, start = record[max(status.st_size - start, 0) :], start + len(record)
        file.write(missing + line)
        file.flush()
        self._known = identity, start + len(line)
