"""Reads what a Parquet file of images says of each row: its label, domain, split and id. It reads no image."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from mudabench.core.errors import MudabenchError
from mudabench.core.text import some_of
from mudabench.data.parquet_images import open_parquet
from mudabench.data.settings import SETTINGS_FILE, Columns, names_column, quoted

_IMAGE_NAMES = ("image", "img")
_NO_CLASS = -1  # as the `datasets` library marks a `ClassLabel` that is not known


@dataclass(frozen=True)
class Shard:
    """A Parquet file with a column of images."""

    file: Path
    image_column: str
    names: list[str]  # of all its columns
    features: dict[str, Any]  # the `datasets` library's description of each column
    row_count: int

    @classmethod
    def open(cls, file: Path, settings: Columns) -> Self | None:
        """Return the file as a shard, or None if it has no column of images."""
        with open_parquet(file) as parquet:
            schema = parquet.schema_arrow
            row_count = parquet.metadata.num_rows
        features = _features(file, schema.metadata or {})
        names = schema.names
        candidates = []
        for at, column in enumerate(schema):
            is_ignored = any(names_column(entry, names, at) for entry in settings.ignore)
            is_chosen = bool(settings.path and names_column(settings.path, names, at))
            if not is_ignored and _holds_images(column, features.get(column.name), is_chosen=is_chosen):
                candidates.append((is_chosen, column.name.casefold() in _IMAGE_NAMES, column.name))
        if not candidates:
            return None
        is_chosen, has_usual_name, name = max(candidates)
        if not is_chosen and (settings.path or (len(candidates) > 1 and not has_usual_name)):
            raise MudabenchError(
                f"{file} has images in {some_of([candidate[-1] for candidate in candidates])}. Name the column of "
                f"the samples in {SETTINGS_FILE}, as in columns.path = {quoted(name)}."
            )
        return cls(file, name, names, features, row_count)

    def column_of(self, role: str, settings: Columns) -> str | None:
        """Return the column that the settings give a role, or else the one named after it, or None."""
        given = getattr(settings, role)
        entry = role if given is None else given
        return next((name for at, name in enumerate(self.names) if names_column(entry, self.names, at)), None)

    def texts(self, column: str | None) -> list[str]:
        """Return a column's cells as text, with names in place of class numbers. A missing cell is empty."""
        if column is None:
            return [""] * self.row_count
        with open_parquet(self.file) as parquet:
            if column == self.image_column or parquet.schema_arrow.field(column).type.num_fields:
                raise MudabenchError(
                    f"{self.file}: the column {column} must have one word or number in each row. Name another in "
                    f"{SETTINGS_FILE}."
                )
            cells = parquet.read([column], use_threads=False).column(column).to_pylist()
        text_of = {cell: self._text(column, cell) for cell in set(cells) if cell == cell}  # NaN differs from itself
        return [text_of.get(cell, "") for cell in cells]

    def ids(self, settings: Columns) -> list[str]:
        """Return each row's id, or else the name of the file that its image came from. If any lacks it, return none."""
        column = self.column_of("id", settings)
        if column or settings.id is not None:
            ids = self.texts(column)
        else:
            with open_parquet(self.file) as parquet:
                columns = parquet.read([f"{self.image_column}.path"], use_threads=False).flatten().columns
            ids = columns[0].to_pylist() if columns else []
        return ids if all(ids) else []

    def require_images(self) -> None:
        """Refuse a file that has only the paths of its images, as `Dataset.to_parquet` may write it."""
        with open_parquet(self.file) as parquet:
            leaves = [column.path for column in parquet.schema]
            if f"{self.image_column}.bytes" not in leaves:
                return
            at = leaves.index(f"{self.image_column}.bytes")
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            statistics = [group.column(at).statistics for group in groups]
            is_binary = parquet.schema.column(at).physical_type == "BYTE_ARRAY"  # pandas gives an empty one no type
        empty_cells = sum(each.null_count or 0 for each in statistics if each is not None)
        if self.row_count and (empty_cells == self.row_count or not is_binary):
            raise MudabenchError(
                f"{self.file} has the paths of its images, and not their bytes. Write it with the bytes, as "
                "`push_to_hub` does, or list the image files in a manifest.csv."
            )

    def _text(self, column: str, cell: object) -> str:
        if isinstance(cell, float) and cell.is_integer():  # pandas makes floats of whole numbers that have a gap
            cell = int(cell)
        feature = self.features.get(column)
        classes = feature.get("names") if isinstance(feature, dict) else None
        if classes and isinstance(cell, int):
            if not _NO_CLASS <= cell < len(classes):
                raise MudabenchError(f"{self.file}: {column} has the number {cell}, and only {len(classes)} names.")
            cell = None if cell == _NO_CLASS else classes[cell]
        if isinstance(cell, bytes):
            cell = cell.decode(errors="backslashreplace")
        return "" if cell is None else str(cell).strip()


def _features(file: Path, metadata: dict[bytes, bytes]) -> dict[str, Any]:
    """Return the description of the columns that the `datasets` library keeps in a schema's metadata."""
    try:
        return dict(json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features") or {})
    except (ValueError, TypeError, AttributeError) as error:
        raise MudabenchError(f"{file} has damaged Hugging Face metadata, so its classes have no names.") from error


def _holds_images(column: Any, feature: object, *, is_chosen: bool) -> bool:
    """Return whether a column holds images: as a struct with `bytes`, or as plain bytes if its name says so."""
    import pyarrow as pa  # slow to import

    if pa.types.is_struct(column.type):
        is_other_media = isinstance(feature, dict) and feature.get("_type", "Image") != "Image"  # such as Audio
        return column.type.get_field_index("bytes") >= 0 and not is_other_media
    is_binary = pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type)
    return is_binary and (is_chosen or column.name.casefold() in _IMAGE_NAMES)
