"""Runs a single-source method on several sources, by training a whole model for each and averaging them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from mudabench.interface.base import Context, DeepMethod, MethodConfig
from mudabench.interface.schedule import Batch, Logged, Phase, Terms, TrainingData, Update
from mudabench.nn import Prediction, combine_heads
from mudabench.nn.heads import class_ownership
from mudabench.training.contract import BrokenMethod, checked_logged, checked_prediction
from mudabench.training.unknown import own_answer


def build_deep(method: type[DeepMethod], config: MethodConfig, context: Context) -> DeepMethod:
    """Build a deep method. A single-source method that is given several sources gets a model for each."""
    if context.num_sources > 1 and not method.multi_source:
        return ModelPerSource(method, config, context)
    return _build_one(method, config, context)


def _build_one(method: type[DeepMethod], config: MethodConfig, context: Context) -> DeepMethod:
    """Build one model, and put its backbone into train mode if it is trainable.

    An `__init__` that leaves a trainable backbone in eval mode is taken to have run it only to find its shapes.
    """
    model = method(config, context)
    backbone = model._modules.get("backbone")
    if backbone is not None and any(parameter.requires_grad for parameter in backbone.parameters()):
        for holder in model.modules():
            if not holder.training and backbone in holder.modules():
                holder.train()
    return model


def _context_of(source: int, context: Context) -> Context:
    """Return the context of a task that has only this source, with its classes numbered from 0."""
    owned = context.source_classes[source]
    return replace(
        context,
        num_classes=len(owned),
        source_classes=(tuple(range(len(owned))),),
        class_names=tuple(context.class_names[label] for label in owned),
        source_shares=(tuple(context.source_shares[source][label] for label in owned),),
    )


class ModelPerSource(DeepMethod):
    """An equally weighted ensemble with one model of a single-source method for each source.

    Each model knows only its source's classes, numbered from 0, and takes one step in each step of the budget.
    """

    owns: Tensor
    own_label: Tensor  # own_label[j][c] is model j's number for class c

    def __init__(self, method: type[DeepMethod], config: MethodConfig, context: Context) -> None:
        nn.Module.__init__(self)  # not DeepMethod's, which would add a backbone that no model uses
        self.config = config
        self.context = context
        self._models = [_build_one(method, config, _context_of(j, context)) for j in range(context.num_sources)]
        self.models = nn.ModuleList(self._models)
        self.register_buffer("owns", class_ownership(context.source_classes, context.num_classes))
        self.register_buffer("own_label", (self.owns.cumsum(dim=1) - 1).clamp_min(0))

    def phases(self) -> Sequence[Phase]:
        schedules = [model.phases() for model in self._models]
        outlines = set()
        for phases in schedules:
            outlines.add(tuple((phase.steps, len(phase.updates), phase.before_every) for phase in phases))
        if len(outlines) > 1:
            raise BrokenMethod("phases() differs from source to source, so the models cannot train side by side")
        return [self._merge(phases) for phases in zip(*schedules, strict=True)]

    def _merge(self, phases: Sequence[Phase]) -> Phase:
        """Merge the same phase of every model into one, in which each step holds one step of each model."""
        per_step = phases[0].updates_per_step or len(phases[0].updates)
        updates = []
        for start in range(0, len(phases[0].updates), per_step):
            for j, phase in enumerate(phases):
                updates += [self._for_source(j, update) for update in phase.updates[start : start + per_step]]
        return Phase(
            steps=phases[0].steps,
            updates=updates,
            updates_per_step=per_step * len(phases),
            optimizers=[optimizer for phase in phases for optimizer in phase.optimizers],
            before=partial(self._run_hooks, [phase.before for phase in phases]),
            before_every=phases[0].before_every,
            after_step=partial(self._after_step, phases),
        )

    @staticmethod
    def _after_step(phases: Sequence[Phase]) -> None:
        for phase in phases:
            if phase.after_step:
                phase.after_step()

    def _for_source(self, j: int, update: Update) -> Update:
        """Return model `j`'s update, changed so that it draws from no source but its own."""
        draws_source = update.sources is None or len(update.sources) > 0
        return replace(update, loss=partial(self._relabelled_loss, j, update.loss), sources=[j] if draws_source else [])

    def _relabelled_loss(self, j: int, loss: Callable[[Batch], Terms], batch: Batch) -> Terms:
        """Call model `j`'s loss on a batch whose labels are renumbered to that model's classes."""
        sources = tuple(replace(source, y=self.own_label[j][source.y]) for source in batch.sources)
        terms = loss(Batch(sources=sources, target_batch=batch.target_batch, progress=batch.progress))
        if not isinstance(terms, Mapping):  # the trainer reports this mistake
            return terms
        return {name: self._padded_to_all_sources(j, name, term) for name, term in terms.items()}

    def _padded_to_all_sources(self, j: int, name: str, term: Tensor | Logged) -> Tensor | Logged:
        """Widen a value that model `j` logs for its one source to a value for each source.

        The other sources get NaN, which the history skips. Any other term is returned unchanged.
        """
        if not isinstance(term, Logged) or not checked_logged(name, term, self._models[j].context).ndim:
            return term
        return Logged(nn.functional.pad(term.value.float(), (j, len(self._models) - 1 - j), value=torch.nan))

    def _run_hooks(self, hooks: Sequence[Callable[[TrainingData], None] | None], data: TrainingData) -> None:
        for j, hook in enumerate(hooks):
            if hook is not None:
                hook(self._data_for_model(j, data))

    def _data_for_model(self, j: int, data: TrainingData) -> TrainingData:
        """Return the data as model `j`'s hooks see it: with only its own source, and its own class numbers."""

        def report(labels: Tensor) -> None:
            # The appended −1 is what a label of −1 looks up.
            task_classes = labels.new_tensor([*self.context.source_classes[j], -1])
            data.report_pseudo_labels(task_classes[labels])

        return replace(data, source_batches=lambda _only: data.source_batches(j), report_pseudo_labels=report)

    def before_prediction(self, data: TrainingData) -> None:
        self._run_hooks([model.before_prediction for model in self._models], data)

    def predict(self, x: Tensor) -> Prediction:
        heads = []
        for j, model in enumerate(self._models):
            probabilities = checked_prediction(model.predict(x), len(x), model.context)[0]
            heads.append(probabilities[:, self.own_label[j]] * self.owns[j])
        return combine_heads(torch.stack(heads), self.owns)

    def is_unknown(self, x: Tensor) -> Tensor | None:
        """Flag the samples that most of the models that know the predicted class call unknown.

        The other models have no vote, since they would reject a sample of that class in any case.
        """
        by_model = [own_answer(model, x) for model in self._models]
        answers = [flags for flags in by_model if flags is not None]
        if not answers:
            return None
        votes = torch.stack(answers).to(x.device)
        predicted = self.predict(x).probabilities.argmax(dim=1)
        may_vote = self.owns[:, predicted]
        return 2 * (votes * may_vote).sum(dim=0) > may_vote.sum(dim=0)

    def embed(self, x: Tensor) -> Tensor:
        return torch.cat([model.embed(x) for model in self._models], dim=1)
