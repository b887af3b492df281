"""The data set that every reader returns, with its domains, splits and samples."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from mudabench.data.arrays.sparse import SparseRows
from mudabench.data.recordings.recording import RecordingFormat
from mudabench.data.settings import DatasetSettings, DeclaredCodes
from mudabench.data.tables.questions import Question
from mudabench.data.tables.schema import Schema

if TYPE_CHECKING:
    from mudabench.modalities.modality import Modality

SampleArray = NDArray[Any] | SparseRows


class Samples:
    """Samples with no labels, ordered by a hash of their content."""

    shape: tuple[int, ...] = ()  # The shape of one sample, if the samples are held in an array.

    def __init__(
        self, names: Sequence[str], digests: Sequence[bytes], decoding: str = "", ids: Sequence[str] = ()
    ) -> None:
        """Take each sample's name and hash.

        `decoding` names any setting that makes the same bytes give other values than they do by default.
        """
        self.names = tuple(names)  # shown to the user: a path within the data set, or a file and row
        self.ids = tuple(ids)  # the user's own, from a table's id column; empty if there is none
        self.digests = tuple(digests)
        # This covers only the content, so renaming or relabelling leaves it unchanged.
        self.fingerprint = hashlib.sha256(b"".join(digests) + decoding.encode()).hexdigest()

    def __len__(self) -> int:
        return len(self.names)

    def array(self) -> SampleArray:
        """Return the array that holds the samples. Samples that stay in their files, as images may, have none."""
        raise TypeError(f"{type(self).__name__} are not held in an array")

    def require_dense(self, needing: str) -> None:
        """Refuse sparse samples that are too large to be made dense. `needing` names what would make them so."""


@dataclass(frozen=True, kw_only=True)
class Split:
    """One part of a domain, for training or for testing: its samples and their labels."""

    samples: Samples
    labels: NDArray[np.int64] | None  # positions in `Dataset.classes`; None if the domain is unlabelled


@dataclass(frozen=True, kw_only=True)
class Domain:
    """One domain, with its training part and perhaps a test part."""

    name: str
    abbreviation: str
    alias: str = ""  # the stem of the file that it is named after
    train: Split
    test: Split | None = None
    pixel_range: tuple[float, float] | None = None  # as `dataset.toml` gives it
    feature_names: tuple[str, ...] = ()  # from a table's header
    schema: Schema | None = None  # of tables, and the same for all domains
    recording: RecordingFormat | None = None  # of signals
    codes: DeclaredCodes = field(default_factory=DeclaredCodes)  # as `dataset.toml` gives them

    @property
    def scored(self) -> Split:
        """The part that is predicted when this domain is the target: the test part, or else the training part."""
        return self.train if self.test is None else self.test

    @property
    def splits(self) -> tuple[Split, ...]:
        return (self.train,) if self.test is None else (self.train, self.test)


@dataclass(frozen=True, kw_only=True)
class Finding:
    """Something about the data that a reader of its results should know.

    Each run that uses one of the sites stores the sentence, and bundles and reports pass it on. So it may name sites
    and columns, but never a sample, a cell or a path.
    """

    sites: tuple[str, ...]  # the names of the domains concerned
    sentence: str
    advice: str = ""  # for whoever has the data, so it may show samples and cells
    kind: Literal["empty", "stuck", "units", "far value", "other"] = "other"
    positions: tuple[int, ...] = ()  # of the empty or stuck columns, in a row of features
    question: Question | None = None  # that must be settled before a new site is answered

    @property
    def warning(self) -> str:
        return f"{self.sentence} {self.advice}".strip()


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """A data set that has been read and checked."""

    name: str
    modality: "Modality"
    root: Path | None
    classes: tuple[str, ...]  # of all domains; the order of two classes never depends on which others exist
    domains: tuple[Domain, ...]
    targets: tuple[str, ...]  # the default targets, in the order of a table's columns
    fingerprint: str  # of every domain's name, content and labels; never of paths or layout
    summary: str  # one line on what the files were taken to be
    warnings: tuple[str, ...]
    bad_files: dict[str, str]  # the images that were skipped, each with the reason
    findings: tuple[Finding, ...] = ()  # from the comparison of sites
    settings: DatasetSettings = field(default_factory=DatasetSettings)
