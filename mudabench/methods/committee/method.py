"""Several scalings and learners, rehearsed on the sources, vote on the target."""

import logging
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Annotated, Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from mudabench.core.errors import UsageError
from mudabench.core.names import PROTOCOLS
from mudabench.interface.base import Matrix, MethodConfig, Search, SourceFeatures
from mudabench.interface.registry import register
from mudabench.interface.wary_method import WaryMethod
from mudabench.methods.committee.ensemble import Ensemble, Members, new_learner
from mudabench.methods.committee.findings import Findings, HeldOutFinding, MemberFinding, SourceFinding, Verdict
from mudabench.methods.committee.novelty import Bearing, Remoteness, example_rows
from mudabench.methods.committee.sources import Judgement, distance, judge_sources
from mudabench.methods.committee.validation import HeldOutSplit, rehearse, splits
from mudabench.methods.committee.views import (
    MEMBERS,
    UNADAPTED,
    FeatureMatrix,
    Lenses,
    Projection,
    Scaler,
    Stage,
    fair_sample,
)
from mudabench.methods.committee.vote import ValidationFold, Vote

_log = logging.getLogger(__name__)

_SOURCE_ROWS = 10_000
_TARGET_ROWS = 3000  # the rest of a larger target is predicted as new samples are
_CELLS = 30_000_000  # of the sources' rows, which are held in several scalings at once
_TREES = 10, 60  # for a member with no say, and for one with at least an equal say
_BLOCK = 512
_POINTS_PER_MISFIT = 50  # what a member is expected to lose as its misfit goes from 0 to 1
_FAITH_IF_UNFAMILIAR = 0.75  # at most: the rest of the answer is a guess, so its confidence stays under 0.9
_NONE = -1.0  # stands for a figure that could not be had
_VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
_LEFT_OUT = ("mislabelled", "useless")


class _State(NamedTuple):
    members: Members
    vote: Vote
    remoteness: Remoteness
    bearing: Bearing


@register("committee")
class Committee(WaryMethod):
    """A vote of scalings and learners, weighted and calibrated by holding out sources."""

    title = "Committee"
    citation = "This project's own"
    protocols = PROTOCOLS
    model_holds = (
        "reduced features of source and target samples, and trees whose leaves often give one source sample's class. "
        "Share it only as you would share that data."
    )

    class Config(MethodConfig):
        points: Annotated[float, Search(2, 30, log=True)] = Field(
            default=8.0, gt=0, description="a member this far behind in rehearsal has 1/e of the weight"
        )
        rehearsals: int = Field(default=4, ge=1, description="the most sources that are held out")
        trusted: int = Field(default=-1, ge=-1, description="position of a source of labelled target samples, or -1")

    def fit(self, sources: Sequence[SourceFeatures], target: Matrix) -> None:
        config, trusted = self.config, self.config.trusted
        if trusted >= len(sources) or (trusted == 0 and len(sources) == 1):
            raise UsageError(
                f"trusted={trusted} must be the position, from 0, of one source beside others, "
                f"and this run has {len(sources)}. Use the protocol multi-source."
            )
        x = target[np.sort(np.random.permutation(len(target))[:_TARGET_ROWS])].astype(np.float32)
        _log.info("Scaling the sources, and checking each against the others")
        classes = self.context.num_classes
        sampled = sampled_sources(sources, classes)
        stage = Stage(sampled, x, classes, trusted)
        judged = judge_sources(stage, [source for source in sampled if source != trusted])
        used = [source for source in sorted(judged) if judged[source].verdict not in _LEFT_OUT]
        distances = {
            source: distance(stage.x[stage.sites == source], stage.x[others])
            for source in judged
            if (others := np.isin(stage.sites, used) & (stage.sites != source)).any()
        }
        self._keep_sources(len(sources), judged, distances)
        self.target_distance = np.array([distance(x, stage.x[np.isin(stage.sites, used)])])
        if len(used) < len(judged):  # a bad source must not shape the scalings either
            del stage
            stage = Stage({each: sampled[each] for each in sampled if each in (*used, trusted)}, x, classes, trusted)
        self._learn(stage, x, splits(stage, sorted(used, key=lambda each: -distances.get(each, 0)), config.rehearsals))

    def _learn(self, stage: Stage, x: FeatureMatrix, chosen: Sequence[HeldOutSplit]) -> None:
        points, rows = self.config.points, np.arange(len(stage.y))
        rehearsal = rehearse(stage, chosen, self.context, points)
        self._keep_rehearsals(chosen, rehearsal.second_hearings)

        _log.info("Training the members on the sources")
        panel = Ensemble(stage, rows, self.context, _tree_count(Vote.rehearsed(rehearsal.second_hearings, points)))
        hearing = panel.hear(x)
        handicaps = _POINTS_PER_MISFIT * (panel.misfits(hearing) - rehearsal.misfits)
        # A few rows say little of a site's mean and spread, and one row says nothing.
        handicaps += np.array([scaling == "per-site" for scaling, _ in MEMBERS]) * 100 / len(x)
        members = panel.hear_again(hearing, Vote.rehearsed(rehearsal.first_hearings, points, handicaps)).members
        vote, examples = Vote.rehearsed(rehearsal.second_hearings, points, handicaps), example_rows(stage, rows)
        if not len(self.held_out) or self._is_furthest():  # no rehearsal was as hard, so sharpen only half as much
            vote = Vote(vote.weights, np.minimum(vote.power, np.sqrt(vote.power)))
        remoteness = Remoteness.fitted(stage, examples, members.lenses, x)
        self._keep(_State(members, vote, remoteness, Bearing.fitted(stage, examples, members.lenses, x)))

    def predict(self, x: Matrix) -> Matrix:
        """Probabilities that are calibrated on the held-out sources, and flattened for an unfamiliar sample."""
        members, vote = self._parts.members, self._parts.vote
        voted = _in_blocks(lambda block: vote(np.stack([members.opinion(view, block) for view in MEMBERS])), x)
        strangeness = self.strangeness(x)[:, None]
        faith = np.where(strangeness > 1, _FAITH_IF_UNFAMILIAR / strangeness.clip(1, 10), 1)
        return np.asarray(faith * voted + (1 - faith) / self.context.num_classes)

    def strangeness(self, x: Matrix) -> NDArray[np.float64]:
        members, _, remoteness, bearing = self._parts
        return _in_blocks(lambda rows: np.maximum(remoteness(members.lenses, rows), bearing(members.lenses, rows)), x)

    def findings(self) -> Findings:
        """What the rehearsal showed. A loaded model has it too."""
        members = zip(MEMBERS.values(), self.member_accuracies, self._parts.vote.weights, strict=True)
        return Findings(
            members=tuple(
                MemberFinding(name=name, accuracy=_number(accuracy), weight=float(weight))
                for name, accuracy, weight in members
            ),
            held_out=tuple(
                HeldOutFinding(
                    source=int(source),
                    accuracy=plain[0],
                    unadapted=plain[1],
                    accuracy_under_tail=tail[0],
                    unadapted_under_tail=tail[1],
                )
                for source, (plain, tail) in zip(self.held_out, self.held_out_accuracies.tolist(), strict=False)
            ),
            sources=tuple(
                SourceFinding(
                    verdict=_VERDICTS[verdict],
                    used=_VERDICTS[verdict] not in _LEFT_OUT,
                    agreement=_number(given),
                    agreement_if_renamed=_number(renamed),
                    chance=_number(chance),
                    distance=_number(far),
                )
                for verdict, (given, renamed, chance, far) in zip(self.verdicts, self.source_figures, strict=True)
            ),
            target_distance=float(self.target_distance[0]),
        )

    def _is_furthest(self) -> bool:
        return bool(self.target_distance[0] > self.source_figures[self.held_out, 3].max())

    def _keep_rehearsals(self, chosen: Sequence[HeldOutSplit], trials: Sequence[ValidationFold]) -> None:
        vote = Vote.rehearsed(trials, self.config.points)
        self.member_accuracies = np.full(len(MEMBERS), _NONE)
        if trials:
            self.member_accuracies = np.mean([trial.accuracies for trial in trials], axis=0)
        self.held_out = np.array([split.source for split in chosen if split.source is not None], np.int64)
        pairs = [
            ValidationFold(np.stack([vote(opinions), opinions[UNADAPTED]]), y).accuracies for opinions, y in trials
        ]
        self.held_out_accuracies = np.reshape(pairs, (-1, 2, 2))

    def _keep_sources(self, count: int, judged: dict[int, Judgement], distances: dict[int, float]) -> None:
        """A source's figures are its three agreements and then its distance."""
        self.verdicts, self.source_figures = np.full(count, _VERDICTS.index("trusted")), np.full((count, 4), _NONE)
        for source, (verdict, agreement) in judged.items():
            self.verdicts[source] = _VERDICTS.index(verdict)
            self.source_figures[source, 3] = distances.get(source, _NONE)
            if agreement:
                self.source_figures[source, :3] = 100 * np.array([agreement.given, agreement.renamed, agreement.chance])

    def _keep(self, parts: _State) -> None:
        """Only arrays are saved, so each part's become attributes, named as in `vote.weights`."""
        named: dict[str, object] = {"vote": parts.vote, "remoteness": parts.remoteness, "bearing": parts.bearing}
        named |= {f"scaler.{scaling}": scaler for scaling, scaler in parts.members.lenses.scalers.items()}
        named |= {".".join(["projection", *view]): each for view, each in parts.members.lenses.projections.items()}
        named |= {".".join(["learner", *view]): each for view, each in parts.members.learners.items()}
        vars(self).pop("_parts", None)  # of an earlier fit
        for prefix, part in named.items():
            arrays = {name: value for name, value in vars(part).items() if isinstance(value, np.ndarray)}
            vars(self).update({f"{prefix}.{name}": np.ascontiguousarray(value) for name, value in arrays.items()})

    @cached_property
    def _parts(self) -> _State:
        def arrays(*path: str) -> dict[str, Any]:
            prefix = ".".join([*path, ""])
            return {name.removeprefix(prefix): value for name, value in vars(self).items() if name.startswith(prefix)}

        lenses = Lenses(
            {scaling: Scaler(**arrays("scaler", scaling)) for scaling, _ in MEMBERS},
            {view: Projection(**arrays("projection", *view)) for view in MEMBERS if view[1] != "columns"},
        )
        members = Members(lenses, {view: new_learner(view[1], self.context) for view in MEMBERS})
        for view, learner in members.learners.items():
            vars(learner).update(arrays("learner", *view))
        return _State(members, Vote(**arrays("vote")), Remoteness(**arrays("remoteness")), Bearing(**arrays("bearing")))


def sampled_sources(sources: Sequence[SourceFeatures], classes: int) -> dict[int, SourceFeatures]:
    """The rows that are learnt from, by each source's position."""
    sizes = [len(source.y) for source in sources]
    most = min(max(_SOURCE_ROWS, 100 * classes), _CELLS // sources[0].x.shape[1])
    sites = np.repeat(np.arange(len(sources)), sizes)
    kept = np.zeros(len(sites), bool)
    kept[fair_sample(np.concatenate([source.y for source in sources]), sites, most)] = True
    return {
        site: SourceFeatures(x=source.x[rows].astype(np.float32), y=source.y[rows])
        for site, (source, rows) in enumerate(zip(sources, np.split(kept, np.cumsum(sizes)[:-1]), strict=True))
    }


def _tree_count(vote: Vote) -> int:
    """Trees cost the most, so they are grown in full only where they have at least an equal say."""
    say = max(weight for (_, form), weight in zip(MEMBERS, vote.weights, strict=True) if form == "columns")
    return round(float(np.interp(say, (0, 1 / len(MEMBERS)), _TREES)))


def _number(stored: float) -> float | None:
    return None if stored == _NONE else float(stored)


def _in_blocks(answer: Callable[[Matrix], Matrix], x: Matrix) -> Matrix:
    return np.concatenate([answer(x[start : start + _BLOCK]) for start in range(0, len(x), _BLOCK)])
