"""Where a table stands among the others, by data set, backbone and condition, and its short name."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence

from mudabench.analysis.ranking.boards import Board, footing
from mudabench.analysis.ranking.draws import Draws, draw_number, group_draws, without_draw
from mudabench.core.grouping import group_by
from mudabench.core.names import TRAINS_BACKBONE, settings_text
from mudabench.core.text import counted
from mudabench.protocols.conditions import InForce, titles
from mudabench.report.datasets import dataset_title
from mudabench.report.document import Place

_LONGEST_RECIPE = 16  # in characters; a longer one gets a number


class Places:
    """A short name says only what tells its table from the data set's others. An address never depends on them."""

    def __init__(self, boards: Sequence[Board]) -> None:
        self._by_dataset = group_by(boards, lambda board: board.description.dataset)
        self._draws = {board: draws for draws in group_draws(boards) for board in draws}
        self._variants: dict[Board, list[str]] = {}
        for alike in group_by(boards, _network).values():
            self._variants |= _variants(alike)

    def of(self, table: Draws) -> Place:
        """Of one board, or of several draws together."""
        board, siblings = table[0], self._draws[table[0]]
        conditions = without_draw(board) if len(siblings) > 1 else board.conditions
        condition, words = _condition(conditions), self._words(board, conditions)
        more: list[object] = [len(board.tasks[0].sources), board.labelled]
        if len(siblings) == 1:
            draw = ""
        elif len(table) == 1:
            draw = f"draw {draw_number(board)}"
            words.append(draw)
        else:
            draw = "all draws"
            more += [draw, *(task.label for task in board.tasks)]
        addressed = _condition(board.conditions) if len(table) == 1 else condition
        return self._place(board, _address(board, addressed, *more), condition, words)._replace(draw=draw)

    def beside(self, board: Board, condition: str, *more: object) -> Place:
        """Of a section that joins several tables, which have this board's data and backbone."""
        return self._place(board, _address(board, condition, *more), condition, [*self._words(board, {}), condition])

    def _place(self, board: Board, address: str, condition: str, words: Sequence[str]) -> Place:
        spec = board.spec
        backbone = f"{spec.backbone}, {spec.track}" if spec.has_backbone else "none: the data are features"
        return Place(
            address=address,
            dataset=dataset_title(board.description.dataset),
            backbone=", ".join([backbone, *self._variants[board]]),
            condition=condition,
            detail=" ".join(words),
        )

    def _words(self, board: Board, conditions: InForce) -> list[str]:
        others = self._by_dataset[board.description.dataset]
        words = []
        if len(backbones := {other.spec.backbone for other in others}) > 1:
            words.append(_short_backbone(board.spec.backbone, backbones))
        if TRAINS_BACKBONE[board.spec.track] and not all(TRAINS_BACKBONE[other.spec.track] for other in others):
            words.append("fine-tuned")
        for condition, value in conditions.items():
            words.append(f"{condition.name} {value}" if value.isdigit() else value)
        return [*words, *self._variants[board]]


def _condition(conditions: InForce) -> str:
    return ", ".join(titles(conditions)) or "no shift"


def _network(board: Board) -> tuple[str, str, str]:
    return board.description.dataset, board.spec.track, board.spec.backbone


def _address(board: Board, condition: str, *more: object) -> str:
    spec = board.spec
    recipe = sorted(spec.recipe.model_dump(exclude_defaults=True).items())
    identity = repr((spec.data, spec.backbone, spec.weights, spec.track, recipe, condition, *more))
    readable = re.findall("[a-z0-9]+", f"{board.description.dataset} {spec.backbone} {condition}".lower())
    return "-".join([*readable, hashlib.sha256(identity.encode()).hexdigest()[:6]])


def _short_backbone(backbone: str, among: set[str]) -> str:
    """The architecture, or the weights where it has several: `a1` and `tv` for two ResNet-50s."""

    def short(name: str) -> str:
        architecture, _, weights = name.rpartition("/")[2].partition(".")
        if weights and sum(other.partition(".")[0] == architecture for other in among) > 1:
            return weights.partition("_")[0]
        return "DINOv2" if "dinov2" in architecture else architecture

    return backbone if Counter(map(short, among))[short(backbone)] > 1 else short(backbone)


def _variants(boards: Sequence[Board]) -> dict[Board, list[str]]:
    """How each differs from the commonest among boards of one data set, track and backbone."""
    groups = sorted(group_by(boards, lambda board: footing(board.spec)).values(), key=_size, reverse=True)
    usual = groups[0][0].spec
    sources = Counter(len(board.tasks[0].sources) for board in groups[0]).most_common()[0][0]
    variants: dict[Board, list[str]] = {}
    for number, group in enumerate(groups, 1):
        spec = group[0].spec
        changed = {name: value for name, value in spec.recipe if value != getattr(usual.recipe, name)}
        words = []
        if spec.data != usual.data:
            words.append(f"data {spec.data[:6]}")
        if spec.weights != usual.weights:
            words.append(f"weights {(spec.weights or 'none')[:6]}")
        if changed == {"resample": True, "reweight": True, "holdout": 0.1}:
            words.append("corrected")
        elif changed:
            text = settings_text(changed, " ")
            words.append(text if len(text) <= _LONGEST_RECIPE else f"recipe {number}")
        for board in group:
            variants[board] = list(words)
            if len(board.tasks[0].sources) != sources:
                variants[board].append(counted(len(board.tasks[0].sources), "source"))
            if not board.labelled and any(other.labelled for other in boards):
                variants[board].append("unlabelled target")
    return variants


def _size(boards: Sequence[Board]) -> int:
    return sum(len(board.runs) for board in boards)
