"""The migration of a committee that was saved in format 3, where a state could only be a flat set of arrays."""

from mudabench.interface.base import State
from mudabench.methods.committee.views import MEMBERS

# An array had a dotted name such as `learner.pooled.linear.weights`. This maps its first word to today's key.
_PARTS = {
    "scaler": "scalers",
    "projection": "projections",
    "learner": "learners",
    "vote": "vote",
    "remoteness": "distance_novelty",
    "bearing": "angle_novelty",
}
_VERDICTS = ("sound", "mislabelled", "useless", "disputed", "unchecked", "trusted")  # Format 3 stored an index.
_SOURCE_FIGURES = ("agreement", "agreement_if_renamed", "chance", "distance")  # the columns of `source_figures`
_MISSING = -1  # stood for None


def take_nested_state(arrays: State) -> State:
    """Move a committee's flat arrays into the state that `FittedCommittee.from_state` reads, and return that.

    What stays in `arrays` was added by a subclass.
    """
    state: State = {"findings": _take_findings(arrays)}
    for name in list(arrays):
        part, *path = name.split(".")
        if part not in _PARTS or not path:
            continue
        branch = state.setdefault(_PARTS[part], {})
        for key in path[:-1]:
            branch = branch.setdefault(key, {})
        branch[path[-1]] = arrays.pop(name)
    return state


def _take_findings(arrays: State) -> State:
    """Remove the arrays that held the findings, and return the fields of `Findings`."""
    members = []
    accuracies = arrays.pop("member_accuracies")
    for name, accuracy, weight in zip(MEMBERS.values(), accuracies, arrays["vote.weights"], strict=True):
        members.append({"name": name, "accuracy": _number_or_none(accuracy), "weight": float(weight)})

    held_out = []
    accuracies_by_split = arrays.pop("held_out_accuracies").tolist()
    # Where a random part of the rows was held out, there are accuracies but no source, and they are not reported.
    for source, (plain, tail) in zip(arrays.pop("held_out").tolist(), accuracies_by_split, strict=False):
        held_out.append(
            {
                "source": source,
                "accuracy": plain[0],
                "unadapted": plain[1],
                "accuracy_under_tail": tail[0],
                "unadapted_under_tail": tail[1],
            }
        )

    sources = []
    for position, row in zip(arrays.pop("verdicts"), arrays.pop("source_figures"), strict=True):
        figures = dict(zip(_SOURCE_FIGURES, map(_number_or_none, row), strict=True))
        sources.append({"verdict": _VERDICTS[position], **figures})

    target_distance = float(arrays.pop("target_distance")[0])
    return {"members": members, "held_out": held_out, "sources": sources, "target_distance": target_distance}


def _number_or_none(stored: float) -> float | None:
    return None if stored == _MISSING else float(stored)
