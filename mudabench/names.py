"""The fixed vocabularies of the command line and the stored format. Imports nothing heavy, so `--help` can use it."""

from typing import Literal, get_args

Protocol = Literal["single-best", "source-combine", "multi-source"]
Shift = Literal["none", "overlap", "disjoint"]
Track = Literal["full", "frozen"]
Precision = Literal["fp32", "bf16"]
Rule = Literal["last", "entropy", "im", "bnm", "source-val", "oracle"]
Setting = bool | int | float | str

PROTOCOLS: tuple[Protocol, ...] = get_args(Protocol)
SHIFTS: tuple[Shift, ...] = get_args(Shift)
TRACKS: tuple[Track, ...] = get_args(Track)
PRECISIONS: tuple[Precision, ...] = get_args(Precision)
RULES: tuple[Rule, ...] = get_args(Rule)

METHOD_ALIASES = {"dann": "revgrad", "coral": "d-coral"}
