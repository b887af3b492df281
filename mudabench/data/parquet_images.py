"""Reads the images inside Parquet files, a few at a time, so that memory does not grow with their number."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mudabench.core.errors import MudabenchError

_Other = TypeVar("_Other")

_ROWS_AT_ONCE = 16
_BUFFER_BYTES = 2**20  # Without a buffer, a whole row group is read at once, and that may be the whole file.
_LFS_POINTER = b"version https://git-lfs"


class UnreadableParquet(MudabenchError):
    """A file that is damaged, or is not Parquet."""


class ParquetImage(NamedTuple):
    """Where one image's bytes lie in a Parquet file."""

    file: Path
    column: str
    row: int

    def __str__(self) -> str:
        return f"{self.file}:{self.row}"


@contextmanager
def open_parquet(file: Path) -> Iterator[Any]:
    """Open a `ParquetFile`, and turn any failure to read it into an error that names it."""
    import pyarrow as pa  # slow to import
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False) as parquet:
            yield parquet
    except (OSError, pa.ArrowException) as error:
        if file.is_file() and file.stat().st_size < 1024 and file.read_bytes().startswith(_LFS_POINTER):
            raise UnreadableParquet(f"{file} is only a Git LFS pointer. Run `git lfs pull` in that clone.") from error
        detail = " ".join(str(error).split())
        raise UnreadableParquet(f"{file} cannot be read as Parquet ({detail}). Get a whole copy of it.") from error


def stored_order(images: Sequence[object]) -> list[int] | None:
    """Return the images' positions in the order of their files and rows, or None if they are not in Parquet files."""
    places = [image for image in images if isinstance(image, ParquetImage)]
    return sorted(range(len(places)), key=places.__getitem__) if places else None


def with_bytes(items: Iterable[ParquetImage | _Other]) -> Iterator[bytes | _Other]:
    """Yield the items, with each `ParquetImage` replaced by its bytes. Those must come in their `stored_order`."""
    for _, alike in groupby(items, lambda item: item[:2] if isinstance(item, ParquetImage) else None):
        run: list[Any] = list(alike)
        if isinstance(run[0], ParquetImage):
            yield from _read_rows(run[0].file, run[0].column, [image.row for image in run])
        else:
            yield from run


def _read_rows(file: Path, column: str, rows: Sequence[int]) -> Iterator[bytes]:
    """Yield the images in these rising rows. Each row group that has any of them is read once, and no other is read."""
    with open_parquet(file) as parquet:
        sizes = (parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups))
        starts = list(accumulate(sizes, initial=0))
        if rows[-1] >= starts[-1] or column not in parquet.schema_arrow.names:
            raise MudabenchError(f"{file} changed while the data set was being read. Repeat the command.")
        for group, wanted in groupby(rows, lambda row: bisect_right(starts, row) - 1):
            batches = parquet.iter_batches(_ROWS_AT_ONCE, row_groups=[group], columns=[column], use_threads=False)
            start = end = starts[group]
            for row in wanted:
                while row >= end:
                    cells = next(batches).column(column)
                    start = end
                    end += len(cells)
                cell = cells[row - start].as_py()
                yield (cell["bytes"] if isinstance(cell, dict) else cell) or b""
