"""A quick look at the top of a table, which tells the tables of samples from codebooks, logs and other files."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

from mudabench.core.spelling import name_key
from mudabench.data.table_files.header import is_value
from mudabench.data.tables.cells import is_sentence

_MOST_CELLS_SEARCHED = 50  # in a row, for a sentence
_FEW_SHARED = 0.25  # an unrelated table has at most this share of the main table's columns


class Outline(NamedTuple):
    """What the header and the first rows of a table show."""

    width: int
    columns: frozenset[str]  # the names that may be features; empty if there is no header
    has_known_column: bool  # such as a label
    has_numbers: bool  # whether some row has two or more
    has_sentences: bool  # whether most rows have one
    filled_cells: int

    @classmethod
    def of_rows(cls, names: Sequence[str], rows: Sequence[Sequence[str]], known: Collection[str]) -> Self:
        """Describe a table by its first rows. `known` has the names of columns that are not features."""
        keys = {name_key(name) for name in names if name}
        known_keys = set(map(name_key, known))
        return cls(
            width=len(names),
            columns=frozenset(keys - known_keys - {"id"}),
            has_known_column=bool(keys & known_keys),
            has_numbers=any(sum(map(is_value, row)) > 1 for row in rows),
            has_sentences=2 * sum(any(map(is_sentence, row[:_MOST_CELLS_SEARCHED])) for row in rows) > len(rows),
            filled_cells=sum(len(row) - row.count("") for row in rows),
        )

    def is_unrelated_to(self, main: "Outline") -> bool:
        """Return whether this table shares almost no columns with the main one, and so is no further site."""
        if not self.columns or not main.columns:
            return False
        if self.has_known_column and self.width == main.width:
            return False  # it is probably a site that calls its columns by other names
        shared = len(self.columns & main.columns)
        own = len(self.columns - main.columns)  # a site that only lacks many columns has few of its own
        return shared <= _FEW_SHARED * len(main.columns) and shared <= own

    def rank_among(self, tables: Sequence["Outline"]) -> tuple[bool, int, int]:
        """Return a key that is highest for the table most likely to hold samples.

        Such a table has a label or rows of numbers, and the columns that most tables share. The last resort is the
        number of cells near the top, so that a long and narrow list of codes does not win by its length.
        """
        alike = [table for table in tables if 2 * len(table.columns & self.columns) > len(self.columns)]
        return self.has_known_column or self.has_numbers, max(len(alike), 1), self.filled_cells
