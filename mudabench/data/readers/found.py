"""What a reader found, before it is hashed, ordered and checked."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from numpy.typing import NDArray

from mudabench.errors import MudabenchError

Part = Literal["train", "test"]

TRAIN_NAMES = ("train", "training")
TEST_NAMES = ("test", "testing", "val", "valid", "validation")  # in order of preference
PART_NAME = "|".join((*TRAIN_NAMES, *TEST_NAMES))
PART_ENDING = rf"[\s_-](?P<part>{PART_NAME})"

_MOST_TEXT_BYTES = 256 * 2**20


@dataclass(kw_only=True)
class FoundSplit:
    content: list[Path] | NDArray[Any]
    names: list[str]
    labels: list[str]  # as they were written; empty where a sample has none


FoundDomain = dict[Part, FoundSplit]


@dataclass(kw_only=True)
class Found:
    domains: dict[str, FoundDomain] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def image_split(root: Path, labelled_paths: list[tuple[Path, str]]) -> FoundSplit:
    prefix = f"{root.as_posix().rstrip('/')}/"
    return FoundSplit(
        content=[path for path, _ in labelled_paths],
        names=[path.as_posix().removeprefix(prefix) for path, _ in labelled_paths],
        labels=[label for _, label in labelled_paths],
    )


def read_text(path: Path) -> str:
    if path.stat().st_size > _MOST_TEXT_BYTES:
        raise MudabenchError(f"{path} is larger than {_MOST_TEXT_BYTES // 2**20} MB, the limit for a list or manifest.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise MudabenchError(f"{path} is not text in UTF-8. Save it again with that encoding.") from error
