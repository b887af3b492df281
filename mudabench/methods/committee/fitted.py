"""All that a fitted committee holds, and its conversion to and from the nested state that a model file stores."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import TypeAdapter

from mudabench.interface.base import Context, State
from mudabench.methods.committee.ensemble import AdaptedMembers, new_learner
from mudabench.methods.committee.findings import Findings
from mudabench.methods.committee.novelty import AngleNovelty, DistanceNovelty
from mudabench.methods.committee.views import MEMBERS, Projection, Scaler, ViewTransforms
from mudabench.methods.committee.vote import Vote

_FINDINGS = TypeAdapter(Findings)


@dataclass(frozen=True, kw_only=True)
class FittedCommittee:
    """The adapted members, their vote, the two novelty scores, and what the fit found."""

    members: AdaptedMembers
    vote: Vote
    distance_novelty: DistanceNovelty
    angle_novelty: AngleNovelty
    findings: Findings

    def to_state(self) -> State:
        """Return the parts as nested dicts. Projections and learners are keyed by scaling, and then by form."""
        transforms = self.members.transforms
        projections: State = {}
        for (scaling, form), projection in transforms.projections.items():
            projections.setdefault(scaling, {})[form] = _arrays_of(projection)
        learners: State = {}
        for (scaling, form), learner in self.members.learners.items():
            learners.setdefault(scaling, {})[form] = _arrays_of(learner)
        return {
            "scalers": {scaling: _arrays_of(scaler) for scaling, scaler in transforms.scalers.items()},
            "projections": projections,
            "learners": learners,
            "vote": _arrays_of(self.vote),
            "distance_novelty": _arrays_of(self.distance_novelty),
            "angle_novelty": _arrays_of(self.angle_novelty),
            "findings": _FINDINGS.dump_python(self.findings),
        }

    @classmethod
    def from_state(cls, state: State, context: Context) -> Self:
        """Rebuild the parts from what `to_state` returned."""
        transforms = ViewTransforms(scalers={}, projections={})
        members = AdaptedMembers(transforms, learners={})
        for scaling, form in MEMBERS:
            transforms.scalers[scaling] = Scaler(**state["scalers"][scaling])
            if form != "columns":
                transforms.projections[scaling, form] = Projection(**state["projections"][scaling][form])
            learner = new_learner(form, context)
            learner.restore_state(state["learners"][scaling][form])
            members.learners[scaling, form] = learner
        return cls(
            members=members,
            vote=Vote(**state["vote"]),
            distance_novelty=DistanceNovelty(**state["distance_novelty"]),
            angle_novelty=AngleNovelty(**state["angle_novelty"]),
            findings=_FINDINGS.validate_python(state["findings"]),
        )


def _arrays_of(part: object) -> State:
    """Return an object's array attributes, laid out in memory as they are when read from a file."""
    return {name: np.ascontiguousarray(value) for name, value in vars(part).items() if isinstance(value, np.ndarray)}
