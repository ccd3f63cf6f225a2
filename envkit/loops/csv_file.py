"""A CSV file that several writers add rows and columns to."""

from __future__ import annotations

import codecs
import csv
import io
import numbers
import pathlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from envkit._files import append_line, atomic_write, locked

# What a spreadsheet takes for a formula, but for a signed number.
_FORMULA = re.compile(r"(?![+-][\d.]+(e[+-]?\d+)?\Z)[=+\-@\t\r]", re.IGNORECASE)


def _cell(value: Any) -> str:
    text = "" if value is None else str(value)
    return f"'{text}" if _FORMULA.match(text) and not isinstance(value, numbers.Real) else text


def _line(cells: Iterable[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().encode(errors="backslashreplace")


class CsvFile:
    """Reads the header anew for each row, since another writer may have changed it."""

    def __init__(self, path: pathlib.Path) -> None:
        self._path = path
        # The file's identity and header at this writer's last row, and where that row ended.
        self._checked: tuple[Any, int] = None, 0
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("ab").close()

    def add(self, row: Mapping[str, Any]) -> None:
        cells = {_cell(key): _cell(value) for key, value in row.items()}
        with locked(self._path):
            header = next(self._rows(), [])
            # Spaces may have been typed around a name.
            columns = [n if n in cells or n.strip() in header else n.strip() for n in header]
            new = [key for key in cells if key not in columns]
            self._require_fit(header, cells, new)
            line = _line(cells.get(key, "") for key in columns + new)
            if new and header:
                self._widen(header + new, line)
            elif cells:
                append_line(self._path, _line(new) + line if new else line)
            status = self._path.stat()
            self._checked = (status.st_ino, header + new), status.st_size

    def _rows(self, offset: int = 0) -> Iterator[list[str]]:
        limit = csv.field_size_limit(2**31 - 1)  # The writer has no limit.
        try:
            with self._path.open("a+", encoding="utf-8-sig", newline="") as file:
                file.seek(offset)
                yield from filter(None, csv.reader(file, strict=True))
        except UnicodeDecodeError:
            raise self._misfit("it is not UTF-8 text", "Save it as CSV UTF-8") from None
        except csv.Error as error:
            raise self._misfit(f"it is not valid CSV ({error})", "Close its quotes") from None
        finally:
            csv.field_size_limit(limit)

    def _require_fit(self, header: list[str], keys: Collection[str], new: list[str]) -> None:
        """Refuses a file in which some value would stand under a wrong name, or under none."""
        fix = "Make its first row the columns' names, with commas between them"
        names, is_foreign = header + new, len(new) == len(keys)
        if "" in names or len(set(names)) < len(names):
            raise self._misfit(f"a name is blank or repeated, in a key or in {header!s:.80}", fix)
        if is_foreign and len(header) == 1 and re.search(r"[;\t]", header[0]):
            raise self._misfit("its columns are not separated by commas", fix)
        status, (identity, offset) = self._path.stat(), self._checked
        is_known = not new and identity == (status.st_ino, header) and offset <= status.st_size
        for cells in self._rows(offset if is_known else 0):
            if len(cells) > len(header):
                raise self._misfit(f"the row {cells!s:.80} is longer than the first", fix)
            if is_foreign and any(key in cells for key in keys):
                raise self._misfit(f"the names {cells!s:.80} are not in the first row", fix)

    def _widen(self, header: list[str], line: bytes) -> None:
        with atomic_write(self._path) as wider:
            with self._path.open("rb") as file:  # Excel reads UTF-8 only by this mark.
                wider.write(codecs.BOM_UTF8 * (file.read(3) == codecs.BOM_UTF8))
            for index, cells in enumerate(self._rows()):
                wider.write(_line(cells + [""] * (len(header) - len(cells)) if index else header))
            wider.write(line)

    def _misfit(self, cause: str, fix: str) -> ValueError:
        return ValueError(
            f"{self._path} cannot be continued: {cause}. {fix}, or log to a new file."
        )
