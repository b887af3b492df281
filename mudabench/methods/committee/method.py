"""The method `committee`: an ensemble of scalings and learners, weighted by held-out validation on the sources."""

import logging
from collections.abc import Callable, Sequence
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from mudabench.core.errors import UsageError
from mudabench.core.names import PROTOCOLS
from mudabench.interface.base import Matrix, MethodConfig, Search, SourceFeatures, State
from mudabench.interface.novelty_method import NoveltyMethod
from mudabench.interface.registry import register
from mudabench.methods.committee import format3
from mudabench.methods.committee.ensemble import AdaptedMembers, Ensemble
from mudabench.methods.committee.findings import Findings, HeldOutFinding, MemberFinding, Metric, SourceFinding
from mudabench.methods.committee.fitted import FittedCommittee
from mudabench.methods.committee.novelty import AngleNovelty, DistanceNovelty, example_rows
from mudabench.methods.committee.sources import SourceCheck, check_sources, distance
from mudabench.methods.committee.validation import HeldOutSplit, Validation, choose_splits, validate
from mudabench.methods.committee.views import MEMBERS, UNADAPTED, FeatureMatrix, PreparedSources, fair_sample
from mudabench.methods.committee.vote import ValidationFold, Vote

_log = logging.getLogger(__name__)

_SOURCE_ROWS = 10_000
_SOURCE_CELLS = 30_000_000  # bounds the memory, since the sources' rows are held in several scalings at once
_TARGET_ROWS = 3000  # the rest of a larger target is predicted as new samples are
_FEWEST_TREES = 10
_MOST_TREES = 60
_BLOCK = 512
_POINTS_PER_MISMATCH = 50  # the accuracy that a member is expected to lose as its scaling mismatch goes from 0 to 1
# The vote's largest share in an unfamiliar sample's probabilities. The rest is uniform, so confidence stays under 0.9.
_VOTE_SHARE_IF_UNFAMILIAR = 0.75


@register("committee")
class Committee(NoveltyMethod):
    """An ensemble of scalings and learners, weighted and calibrated by holding out sources."""

    title = "Committee"
    citation = "This project's own"
    protocols = PROTOCOLS
    model_holds = (
        "reduced features of source and target samples, and trees whose leaves often give one source sample's class. "
        "Share it only as you would share that data."
    )

    class Config(MethodConfig):
        points: Annotated[float, Search(2, 30, log=True)] = Field(
            default=8.0, gt=0, description="a member this far behind in validation has 1/e of the weight"
        )
        rehearsals: int = Field(default=4, ge=1, description="the most sources that are held out")
        trusted: int = Field(default=-1, ge=-1, description="position of a source of labelled target samples, or -1")
        metric: Literal["auto", "accuracy", "class-mean"] = Field(
            default="auto", description="what to aim at; auto takes class-mean where accuracy is no use"
        )

    _fitted: FittedCommittee

    def fit(self, sources: Sequence[SourceFeatures], target: Matrix) -> None:
        """Check the sources, validate the members on held-out sources, and then train and adapt them."""
        trusted = self.config.trusted
        classes = self.context.num_classes
        if trusted >= len(sources) or (trusted == 0 and len(sources) == 1):
            raise UsageError(
                f"trusted={trusted} must be the position, from 0, of one source beside others, "
                f"and this run has {len(sources)}. Use the protocol multi-source."
            )
        target_rows = np.sort(np.random.permutation(len(target))[:_TARGET_ROWS])
        x = target[target_rows].astype(np.float32)

        _log.info("Scaling the sources, and checking each against the others")
        sampled = sampled_sources(sources, classes)
        prepared = PreparedSources(sampled, x, classes, trusted)
        checks = check_sources(prepared, [source for source in sampled if source != trusted])
        used = [source for source in sorted(checks) if checks[source].used]
        distances = _source_distances(prepared, list(checks), used)
        target_distance = distance(x, prepared.x[np.isin(prepared.sites, used)])
        if len(used) < len(checks):  # a bad source must not shape the scalings either
            del prepared  # this frees its memory before the next is built
            kept = {source: rows for source, rows in sampled.items() if source in (*used, trusted)}
            prepared = PreparedSources(kept, x, classes, trusted)

        furthest_first = sorted(used, key=lambda source: -distances.get(source, 0))
        splits = choose_splits(prepared, furthest_first, self.config.rehearsals)
        validation = validate(prepared, splits, self.context, self.config.points)
        metric: Metric = "class-mean" if self.config.metric == "class-mean" else "accuracy"
        held_out = _held_out_findings(splits, validation.after_rescaling, self.config.points, metric)

        _log.info("Training the ensemble on the sources")
        members, vote = self._train_and_adapt(prepared, x, validation)
        if all(target_distance > distances[each.source] for each in held_out):
            # No held-out source was as hard as the target, so the probabilities are sharpened only half as much.
            vote = Vote(vote.weights, np.minimum(vote.power, np.sqrt(vote.power)))

        errors = []
        confusion = np.zeros((classes, classes), np.int64)
        for fold in validation.after_rescaling[::2]:
            voted = vote(fold.probabilities)
            np.add.at(confusion, (fold.y, voted.argmax(axis=1)), 1)
            errors.append(abs(100 * voted.max(axis=1).mean() - _score(voted, fold.y, metric)))
        on_target = vote(np.stack([members.predict(view, x) for view in MEMBERS]))

        examples = example_rows(prepared)
        fitted = FittedCommittee(
            members=members,
            vote=vote,
            distance_novelty=DistanceNovelty.fit(prepared, examples, members.transforms, x),
            angle_novelty=AngleNovelty.fit(prepared, examples, members.transforms, x),
            findings=Findings(
                members=_member_findings(validation.after_rescaling, vote),
                held_out=held_out,
                sources=tuple(_source_finding(checks.get(source), distances.get(source)) for source in sampled),
                target_distance=target_distance,
                metric=metric,
                estimate=float(100 * on_target.max(axis=1).mean()) if errors else None,
                usual_error=float(np.mean(errors)) if errors else None,
                confusion=tuple(map(tuple, confusion.tolist())) if errors else None,
            ),
        )
        # Rounding depends on how arrays lie in memory. Going through the state makes a loaded model answer alike.
        self._fitted = FittedCommittee.from_state(fitted.to_state(), self.context)

    def _train_and_adapt(
        self, prepared: PreparedSources, x: FeatureMatrix, validation: Validation
    ) -> tuple[AdaptedMembers, Vote]:
        """Train the members on all the prepared rows, adapt them to the target `x`, and weigh them for it."""
        points = self.config.points
        trees = _tree_count(Vote.from_validation(validation.after_rescaling, points))
        ensemble = Ensemble(prepared, np.arange(len(prepared.y)), self.context, trees)
        predictions = ensemble.adapt_to(x)

        penalties = _POINTS_PER_MISMATCH * (ensemble.scaling_mismatch(predictions) - validation.scaling_mismatch)
        # A few rows say little about a site's mean and spread, and one row says nothing.
        penalties += np.array([100 / len(x) if scaling == "per-site" else 0 for scaling, _ in MEMBERS])

        first_vote = Vote.from_validation(validation.before_rescaling, points, penalties)
        members = ensemble.rescale_for_class_mix(predictions, first_vote).members
        return members, Vote.from_validation(validation.after_rescaling, points, penalties)

    def predict(self, x: Matrix) -> Matrix:
        """Return probabilities that are calibrated on the held-out sources, and flattened for an unfamiliar sample."""
        voted = _in_blocks(self._vote_on, x)
        novelty = self.novelty_scores(x)[:, None]
        vote_share = np.where(novelty > 1, _VOTE_SHARE_IF_UNFAMILIAR / novelty.clip(1, 10), 1)
        return np.asarray(vote_share * voted + (1 - vote_share) / self.context.num_classes)

    def predict_unadapted(self, x: Matrix) -> Matrix:
        """Return the probabilities of logistic regression on the pooled sources, which does not adapt."""
        return self._fitted.members.predict(list(MEMBERS)[UNADAPTED], x)

    def _vote_on(self, x: Matrix) -> Matrix:
        probabilities = np.stack([self._fitted.members.predict(view, x) for view in MEMBERS])
        return self._fitted.vote(probabilities)

    def novelty_scores(self, x: Matrix) -> NDArray[np.float64]:
        """Return the larger of each sample's two novelty scores."""
        fitted = self._fitted
        transforms = fitted.members.transforms

        def larger_score(rows: Matrix) -> Matrix:
            return np.maximum(fitted.distance_novelty(transforms, rows), fitted.angle_novelty(transforms, rows))

        return _in_blocks(larger_score, x)

    def findings(self) -> Findings:
        """Return what the checks of the sources and held-out validation showed. A loaded model has it too."""
        return self._fitted.findings

    def saved_state(self) -> State:
        """Return the fitted parts, beside any array attributes that a subclass has added."""
        return super().saved_state() | {"committee": self._fitted.to_state()}

    def restore_state(self, state: State) -> None:
        attributes = dict(state)
        parts = attributes.pop("committee") if "committee" in state else format3.take_nested_state(attributes)
        self._fitted = FittedCommittee.from_state(parts, self.context)
        super().restore_state(attributes)


def sampled_sources(sources: Sequence[SourceFeatures], classes: int) -> dict[int, SourceFeatures]:
    """Return the rows to learn from, by each source's position. Large sources are cut, to bound time and memory."""
    sizes = [len(source.y) for source in sources]
    most = min(max(_SOURCE_ROWS, 100 * classes), _SOURCE_CELLS // sources[0].x.shape[1])
    sites = np.repeat(np.arange(len(sources)), sizes)
    kept = np.zeros(len(sites), bool)
    kept[fair_sample(np.concatenate([source.y for source in sources]), sites, most)] = True
    sampled = {}
    for site, source in enumerate(sources):
        rows = kept[sites == site]
        sampled[site] = SourceFeatures(x=source.x[rows].astype(np.float32), y=source.y[rows])
    return sampled


def _source_distances(prepared: PreparedSources, sources: Sequence[int], used: Sequence[int]) -> dict[int, float]:
    """Return each source's distance from the other sources that are used, where there are any."""
    distances = {}
    for source in sources:
        others = np.isin(prepared.sites, used) & (prepared.sites != source)
        if others.any():
            distances[source] = distance(prepared.x[prepared.sites == source], prepared.x[others])
    return distances


def _tree_count(vote: Vote) -> int:
    """Return how many trees to grow. They cost the most, so all are grown only for an equal weight or more."""
    tree_weight = max(weight for (_, form), weight in zip(MEMBERS, vote.weights, strict=True) if form == "columns")
    equal_weight = 1 / len(MEMBERS)
    return round(float(np.interp(tree_weight, (0, equal_weight), (_FEWEST_TREES, _MOST_TREES))))


def _member_findings(folds: Sequence[ValidationFold], vote: Vote) -> tuple[MemberFinding, ...]:
    accuracies: list[float | None] = [None] * len(MEMBERS)
    if folds:
        accuracies = np.mean([fold.accuracies for fold in folds], axis=0).tolist()
    return tuple(
        MemberFinding(name=name, accuracy=accuracy, weight=float(weight))
        for name, accuracy, weight in zip(MEMBERS.values(), accuracies, vote.weights, strict=True)
    )


def _held_out_findings(
    splits: Sequence[HeldOutSplit], folds: Sequence[ValidationFold], points: float, metric: Metric
) -> tuple[HeldOutFinding, ...]:
    """Score the vote and the baseline on each held-out source. `folds` has two entries for each split."""
    vote = Vote.from_validation(folds, points)
    findings = []
    for split, plain, tail in zip(splits, folds[::2], folds[1::2], strict=True):
        if split.source is not None:
            finding = HeldOutFinding(
                source=split.source,
                accuracy=_score(vote(plain.probabilities), plain.y, metric),
                unadapted=_score(plain.probabilities[UNADAPTED], plain.y, metric),
                constant=_score(np.tile(np.bincount(plain.y), (len(plain.y), 1)), plain.y, metric),
                accuracy_under_tail=_score(vote(tail.probabilities), tail.y, metric),
                unadapted_under_tail=_score(tail.probabilities[UNADAPTED], tail.y, metric),
            )
            findings.append(finding)
    return tuple(findings)


def _score(probabilities: Matrix, y: NDArray[np.int64], metric: Metric) -> float:
    weights = 1 / np.bincount(y)[y] if metric == "class-mean" else None
    return float(100 * np.average(probabilities.argmax(axis=1) == y, weights=weights))


def _source_finding(check: SourceCheck | None, distance_from_others: float | None) -> SourceFinding:
    """Describe one source. Only the trusted source has no check."""
    if check is None:
        return SourceFinding(verdict="trusted")
    if check.agreement is None:
        return SourceFinding(verdict=check.verdict, distance=distance_from_others)
    return SourceFinding(
        verdict=check.verdict,
        agreement=float(100 * check.agreement.given),
        agreement_if_renamed=float(100 * check.agreement.renamed),
        chance=float(100 * check.agreement.chance),
        distance=distance_from_others,
    )


def _in_blocks(compute: Callable[[Matrix], Matrix], x: Matrix) -> Matrix:
    """Apply `compute` to a block of rows at a time, which bounds the memory."""
    return np.concatenate([compute(x[start : start + _BLOCK]) for start in range(0, len(x), _BLOCK)])
