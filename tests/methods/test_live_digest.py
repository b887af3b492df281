"""The one hash of classes and functions in memory."""

import os
import subprocess
import sys

from mudabench.plugins.live_digest import live_digest

PROGRAM = """
from mudabench.plugins.live_digest import live_digest
NAMES = {"a", "b", "c", "d", "e"}
def rule(view): return view in NAMES or view in {"f", "g", "h"}
print(live_digest(rule, portable=True), live_digest(rule))
"""


def test_only_a_portable_hash_is_the_same_in_another_process():
    first, second = (
        subprocess.check_output([sys.executable, "-c", PROGRAM], env=os.environ | {"PYTHONHASHSEED": seed}).split()
        for seed in "12"
    )
    assert first[0] == second[0]
    assert first[1] != second[1]


def test_a_change_is_seen_at_any_depth():
    innermost = nested = [1]
    for _ in range(2 * sys.getrecursionlimit()):
        nested = [nested]
    before = live_digest(nested)
    assert live_digest(nested) == before
    innermost[0] = 2
    assert live_digest(nested) != before
