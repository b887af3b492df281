"""The README's findings, which put the page's cards and two of the claims into sentences."""

from collections.abc import Iterator
from statistics import fmean

from mudabench.analysis.ranking.advice import Advice, find_candidates
from mudabench.analysis.ranking.kinds import by_dataset
from mudabench.catalog.benchmarks import dataset_title
from mudabench.core.text import counted
from mudabench.report.cards import card_of, close_second_sentence
from mudabench.report.tables.wording import signed
from scripts.dataset_claims import beyond_logistic, logistic_rivals
from scripts.later_claims import gains_by_draw
from scripts.published import Published, is_published_method


def findings(runs: Published) -> str:
    """Return the README's numbered findings. One whose tables are not published is left out."""
    sentences = [*(_advice(advice, runs) for advice in runs.advice), *_beyond_logistic(runs), *_class_mix(runs)]
    return "\n".join(f"{number}. {sentence}" for number, sentence in enumerate(sentences, start=1))


def _advice(advice: Advice, runs: Published) -> str:
    card = card_of(advice, runs.places)
    gains = advice.best.by_dataset
    best_case = max(gains, key=gains.__getitem__)  # One data set can make most of the mean.
    spread = f" (at most {signed(gains[best_case])}, on {dataset_title(best_case)})" if len(gains) > 1 else ""
    record = f"{card.gain.text} over the best plain baseline on {counted(len(gains), 'data set')}{spread}"
    heading = f"**{card.kind}: {card.answer[0].lower()}{card.answer[1:]}.**"
    if not card.adapts:
        return f"{heading} The best candidate, {card.method}, averages {record}, and gains on {advice.best.wins}."
    chance = "" if advice.is_shown else ", which may be chance"
    sentences = [f"It averages {record}{chance}.", f"Worst loss: {card.worst.text}.", *close_second_sentence(advice)]
    return " ".join([heading, *sentences])


def _beyond_logistic(runs: Published) -> Iterator[str]:
    """Yield the verdict on whether any method beats tuned logistic regression and source-only over the data sets."""
    rivals = logistic_rivals(runs, runs.card_tables)
    count = len(by_dataset(list(rivals)))
    tests = zip(find_candidates(runs.entrants, rivals), beyond_logistic(runs).findings, strict=True)
    winners = [
        f"{candidate.entrant.row.with_credit} on {len(candidate.by_dataset)}"
        for candidate, finding in tests
        if finding.verdict == "holds"
    ]
    both = "both tuned logistic regression and source-only"
    if winners:
        yield f"**Adapting can beat {both}** over data sets: {', '.join(winners)}."
    elif count > 1:
        datasets = f"the {count} data sets that have both, and are scored by accuracy"
        yield f"**No method is shown to beat {both}** over {datasets}."


def _class_mix(runs: Published) -> Iterator[str]:
    """Yield how many published methods lose to source-only on PACS when its classes are skewed."""
    means = [fmean(gains) for row, gains in gains_by_draw(runs).items() if is_published_method(row)]
    if means:
        yield (
            f"**Mind the class mix.** With some of PACS's classes made rare, {sum(mean < 0 for mean in means)} of "
            f"{len(means)} published methods score less than source-only, on average over the draws."
        )
