"""Where a board stands among the others: by data set, backbone and condition."""

import hashlib
import re

from mudabench.analysis.boards import Board
from mudabench.protocols.conditions import titles
from mudabench.report.document import Place


def place_of(board: Board) -> Place:
    condition = ", ".join(titles(board.conditions)) or "no shift"
    return place_beside(board, condition, len(board.tasks[0].sources), board.labelled)


def place_beside(board: Board, condition: str, *more: object) -> Place:
    """With the board's data and backbone. The address rests on nothing else, so adding a table moves no other."""
    spec, dataset = board.spec, board.description.dataset
    recipe = sorted(spec.recipe.model_dump(exclude_defaults=True).items())
    identity = repr((spec.data, spec.backbone, spec.weights, spec.track, recipe, condition, *more))
    readable = re.findall("[a-z0-9]+", f"{dataset} {spec.backbone} {condition}".lower())
    return Place(
        address="-".join([*readable, hashlib.sha256(identity.encode()).hexdigest()[:6]]),
        dataset=dataset,
        backbone=", ".join([spec.backbone, spec.track, *board.distinction]),
        condition=condition,
    )
