"""Saying what data a saved model holds. The tensors' shapes show that, so a plug-in need declare nothing."""

from torch import Tensor, nn

from mudabench.interface.base import DeepMethod, ShallowMethod
from mudabench.modalities.problem import Problem
from mudabench.nn import Backbone
from mudabench.training.shallow import PLAIN_VALUES, state_tensors

# Their tensors are weights, even where a width happens to equal the number of samples.
_LAYERS = (Backbone, nn.Linear, nn.LayerNorm, nn.modules.conv._ConvNd, nn.modules.batchnorm._NormBase)


def model_contents(method: DeepMethod | ShallowMethod, problem: Problem, *, plugged_in: bool) -> str:
    """Return the words that follow "A saved model holds"."""
    if method.model_holds and not plugged_in:  # A plugged-in subclass may keep more than its parent.
        return method.model_holds
    sources = [len(source.prediction) for source in problem.sources]
    target = len(problem.target.prediction)
    sizes = {
        "source": {*sources, sum(sources)},
        "target": {target},
        "source and target": {sum(sources) + target},
    }
    arrays = _beside_layers(method) if isinstance(method, DeepMethod) else state_tensors(method)
    per_sample = {}
    for domains, counts in sizes.items():
        per_sample[domains] = [
            name for name, tensor in arrays.items() if name != PLAIN_VALUES and counts & set(tensor.shape)
        ]
    held = [f"each {domains} sample ({_listed(names)})" for domains, names in per_sample.items() if names]
    if held:
        words = f"values for {' and for '.join(held)}. Share it only as you would share that data."
    else:
        words = "what was learnt from the data, and no array with an entry for each sample."
    others = [name for name in arrays if not any(name in names for names in per_sample.values())]
    if plugged_in and others:  # It may keep only some of the samples, which no shape shows.
        shown = ["its lists and single values" if name == PLAIN_VALUES else name for name in others]
        words += f" These arrays of the plug-in may hold samples: {_listed(shown)}."
    return words


def _beside_layers(method: DeepMethod) -> dict[str, Tensor]:
    """Return a deep method's tensors that belong to none of its layers."""
    layers = tuple(
        f"{name}." for name, module in method.named_modules(remove_duplicate=False) if isinstance(module, _LAYERS)
    )
    return {name: tensor for name, tensor in method.state_dict().items() if not name.startswith(layers)}


def _listed(names: list[str]) -> str:
    return ", ".join(dict.fromkeys(name.rpartition(".")[2] for name in names))
