"""The closing sentences of `adapt`. Each says only what its figures support."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from mudabench.adaptation.answer import SURE, Adaptation, LabelledAccuracy, SheetAudit, ValidationSummary
from mudabench.core.text import counted, printable, some_of
from mudabench.report.collapse import collapse_warning

Topic = Literal["choice", "accuracy", "sources", "mix", "confidence", "unfamiliar", "labels"]

_NAMED = 3  # the most samples that a sentence names
_LISTED = 7  # the most items in any other list


class Sentence(NamedTuple):
    """A closing sentence. Its topic decides where the report shows it."""

    topic: Topic
    text: str
    warns: bool = False


def percent(value: float) -> str:
    """Format a percentage as a whole number, without rounding it to 0% or 100%."""
    if 0 < value < 0.5:
        return "<1%"
    return ">99%" if 99.5 <= value < 100 else f"{value:.0f}%"


def closing_sentences(adaptation: Adaptation) -> list[Sentence]:
    """Return all the sentences in order, made safe to print."""
    sentences = []
    for describe in (_choice, _accuracy, _sources, _mix, _samples, _labels):
        for sentence in describe(adaptation):
            sentences.append(sentence._replace(text=printable(sentence.text)))
    return sentences


def _listed(items: Sequence[str]) -> str:
    """Join the items as in a sentence, and shorten a long list."""
    if 1 < len(items) <= _LISTED:
        return f"{', '.join(items[:-1])} and {items[-1]}"
    return some_of(items, _LISTED)


def _choice(adaptation: Adaptation) -> Iterator[Sentence]:
    """Say how the ensemble is weighted, and how it compared with the baseline on the held-out sources."""
    validation = adaptation.validation
    members = validation.members
    ensemble = f"an ensemble of {counted(len(members), 'learner')}"
    if members[0].weight == members[-1].weight:
        yield Sentence("choice", f"It chose {ensemble}, with equal weights.")
    else:
        leaders = [f"{each.name.replace(', ', ' with ')} ({percent(100 * each.weight)})" for each in members[:2]]
        yield Sentence("choice", f"It chose {ensemble}. The largest weights go to {_listed(leaders)}.")
    if not validation.held_out:
        return
    held_out = _listed(list(validation.held_out))
    if len(validation.held_out) < len(validation.used):
        held_out = f"{len(validation.held_out)} of the {len(validation.used)} sources ({held_out})"
    text = (
        f"For validation it held out {held_out} in turn, as they are and with some classes made rare. "
        f"The ensemble averaged {percent(validation.mean.adapted)}, "
        f"against {percent(validation.mean.unadapted)} for not adapting."
    )
    if validation.worse_on:
        text += f" Not adapting did better on {_listed(validation.worse_on)}."
    yield Sentence("choice", text)


def _accuracy(adaptation: Adaptation) -> Iterator[Sentence]:
    """Say what accuracy to expect, and warn of each reason to doubt that figure."""
    validation = adaptation.validation
    target = adaptation.target
    expected = expected_range(validation)
    if not expected:
        text = (
            "Warning: no source could be held out, so nothing shows what accuracy to expect, whether adapting helps, "
            f"or whether the confidence holds at another site. Only labels from {target} can tell."
        )
        if len(validation.used) > 1:
            text += " To be held out, a source needs 10 samples, of two or more classes that another has too."
        yield Sentence("accuracy", text, warns=True)
        return
    yield Sentence(
        "accuracy",
        f"Accuracy to expect: the held-out sources scored {expected}. That is a guide and no promise, since {target} "
        "may differ from them all.",
    )
    scored = validation.fewest_classes_scored
    learnt = len(validation.learnt_classes)
    if scored < learnt:
        text = (
            "Warning: a held-out source is scored only on the classes that it shares with another, which were as few "
            f"as {scored} of the {learnt}. With all of them, {target} may score less."
        )
        yield Sentence("accuracy", text, warns=True)
    if guess := adaptation.unbeaten_baseline:
        text = (
            f"Warning: as they are, the held-out sources averaged {percent(validation.mean_as_they_are)}. Always "
            f"answering '{guess.name}' is right for {percent(guess.in_sources)} of the average source, so that shows "
            "little or no skill."
        )
        yield Sentence("accuracy", text, warns=True)
    if validation.findings.target_is_furthest:
        text = f"Warning: {target} is further from the sources than any of them is from the rest, so it may score less."
        yield Sentence("accuracy", text, warns=True)
    elif validation.distances:
        furthest = max(validation.distances, key=validation.distances.__getitem__)
        yield Sentence("accuracy", f"{target} is no further from the sources than {furthest} is from the rest.")


def expected_range(validation: ValidationSummary) -> str:
    """Format the range of the held-out accuracies. Return an empty string if no source was held out."""
    if validation.findings.expected_range is None:
        return ""
    low, high = map(percent, validation.findings.expected_range)
    return low if low == high else f"{low} to {high}"


def _sources(adaptation: Adaptation) -> Iterator[Sentence]:
    """Say what the check of each source's labels found."""
    validation = adaptation.validation
    warnings = []
    for name, source in validation.with_verdict("mislabelled").items():
        warnings.append(
            f"{name} looks mislabelled, and was left out. The other sources predict {percent(source.agreement or 0)} "
            f"of its labels, and {percent(source.agreement_if_renamed or 0)} if its classes are renamed."
        )
    for name, source in validation.with_verdict("useless").items():
        warnings.append(
            f"{name} looks useless, and was left out. The other sources predict {percent(source.agreement or 0)} of "
            f"its labels, where guessing gives {percent(source.chance or 0)}, and its own samples do little better."
        )
    lost = [name for name in adaptation.source_mix if name not in validation.learnt_classes]
    if lost:
        warnings.append(f"no source that was used has {_listed(lost)}, so the model has not learnt to answer that.")
    if disputed := validation.with_verdict("disputed"):
        warnings.append(
            f"{_listed(list(disputed))} contradict each other, so one may be mislabelled. Each was used. Check their "
            "labels, and leave the wrong one out with --sources."
        )
    yield from (Sentence("sources", f"Warning: {warning}", warns=True) for warning in warnings)
    unchecked = list(validation.with_verdict("unchecked"))
    if unchecked:
        yield Sentence("sources", f"The labels of {_listed(unchecked)} could not be checked against another source.")
    if validation.with_verdict("sound"):
        which = "other source" if warnings or unchecked else "source"
        yield Sentence("sources", f"No {which} was found to contradict the rest.")


def _mix(adaptation: Adaptation) -> Iterator[Sentence]:
    """Give the predicted class mix, and warn if it has collapsed."""
    shares = [f"{share.name} ({percent(share.predicted)})" for share in adaptation.class_shares if share.predicted]
    size = counted(len(adaptation.answers), "sample")
    yield Sentence("mix", f"Predicted class mix of the {size} of {adaptation.target}: {_listed(shares)}.")
    if collapse := adaptation.collapse:
        yield Sentence("mix", collapse_warning(collapse), warns=True)


def _samples(adaptation: Adaptation) -> Iterator[Sentence]:
    """Name the least sure samples and the most unfamiliar ones."""
    share_sure = adaptation.sure_share
    if share_sure is not None:
        answers = "answers for unlabelled samples" if adaptation.user_labels else "answers"
        least_sure = ", ".join(adaptation.least_sure(_NAMED).path)
        text = f"{percent(share_sure)} of the {answers} have a confidence of {SURE} or more. Least sure: {least_sure}."
        yield Sentence("confidence", text)
    if not adaptation.unfamiliar_count:
        yield Sentence("unfamiliar", "No sample is marked as unfamiliar, which does not rule out a new class.")
        return
    count = counted(adaptation.unfamiliar_count, "sample")
    share = percent(adaptation.unfamiliar_share)
    worst = ", ".join(adaptation.most_unfamiliar(min(_NAMED, adaptation.unfamiliar_count)).path)
    yield Sentence(
        "unfamiliar",
        f"Unfamiliar, or like nothing in the sources: {count} ({share}). "
        f"Some of a known class get this mark too. The most unfamiliar: {worst}.",
    )


def _labels(adaptation: Adaptation) -> Iterator[Sentence]:
    """Give the score on each sheet, and on the target's own labels."""
    for number, audit in enumerate(adaptation.audits):
        answer = "the first answer" if number == 0 else "the answer from the earlier sheets"
        if audit.has_moved:
            text = (
                f"Warning: the names in {audit.sheet} stood for other samples in an earlier run, as when a table has "
                "been sorted since. If it was filled in before that change, its labels are on the wrong samples."
            )
            yield Sentence("labels", text, warns=True)
        yield Sentence("labels", _audit(audit, answer))
    if adaptation.user_labels:
        yield Sentence(
            "labels",
            f"The model then learnt from {counted(len(adaptation.user_labels), 'label')}, so those cannot score it. "
            "In the predictions, those samples have your label, with a confidence of 1.",
        )
    score = adaptation.score
    if score is None:
        return
    if not score.total:
        yield Sentence(
            "labels", f"Every sample of {adaptation.target} was trained on, so its own labels score nothing."
        )
        return
    yield Sentence(
        "labels",
        f"Scored at the end on {adaptation.target}'s own labels, the accuracy is {score.accuracy:.1f}% "
        f"({score.right:,} of {score.total:,}).{_remarks(score)}",
    )


def _audit(audit: SheetAudit, answer: str) -> str:
    """Describe the score on one sheet. `answer` names the predictions that were scored."""
    score = audit.score
    if not score.total:
        return f"{audit.sheet} cannot score {answer}, which was trained on all of its samples."
    text = f"Audit on {audit.sheet}: {answer} got {score.right:,} of {score.total:,} right, "
    text += f"an accuracy of {percent(score.accuracy)}"
    if audit.is_random:
        text += f" (95% interval {' to '.join(map(percent, score.interval))})."
    else:
        text += ". These are not the samples that were drawn at random, so that need not hold for the rest."
    if audit.blank:
        text += f" It skips {counted(audit.blank, 'blank label')}, which flatters it if those were the hard ones."
    return text + _remarks(score)


def _remarks(score: LabelledAccuracy) -> str:
    """Return what follows an accuracy: the score of the sure answers, and how many samples were left out."""
    text = ""
    if score.sure_total:
        text += f" Of the answers at {SURE} or more, {score.sure_right:,} of {score.sure_total:,} are right."
    if score.left_out:
        text += f" That leaves out {counted(score.left_out, 'sample')} that the model was trained on."
    return text
