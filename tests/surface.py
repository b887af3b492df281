"""Everything that is public, one fact to a line. Run this file to print the lines for `interface.txt`."""

import dataclasses
import hashlib
import inspect

import click

import mudabench
import mudabench.nn
from mudabench.analysis.frame import results_frame
from mudabench.api.data_check import DataCheck
from mudabench.api.prediction import Model
from mudabench.cli import main
from mudabench.interface.registry import registered_methods
from mudabench.interface.schedule import SourceBatch, TargetBatch
from mudabench.store.record import Curves, RunRecord
from mudabench.store.status import states_frame
from trainers import small_trainer

OF_PYDANTIC = {"model_config", "model_fields", "model_computed_fields"}
RELEASED_AS = {"EvalPoint": "Checkpoint"}  # no file holds the name of a class


def arguments(name, function):
    yield f"python {name}"
    for position, argument in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if argument.kind is argument.KEYWORD_ONLY else f"position {position}"
        default = "" if argument.default is argument.empty else f"={argument.default!r}"
        yield f"python {name}({argument.name}{default}) {place}"


def python():
    public = {
        f"{home.__name__}.{name}": getattr(home, name) for home in (mudabench, mudabench.nn) for name in home.__all__
    }
    for name, thing in (
        public | {each.__name__: each for each in (DataCheck, Model, SourceBatch, TargetBatch)}
    ).items():
        if not inspect.isclass(thing):
            yield from arguments(name, thing)
            continue
        yield f"python {name}"
        if dataclasses.is_dataclass(thing):
            yield from arguments(name, thing)
        for owner in (each for each in thing.__mro__ if each.__module__.startswith("mudabench")):
            for member in {*vars(owner), *inspect.get_annotations(owner)} - OF_PYDANTIC:
                if inspect.isfunction(value := vars(owner).get(member)) and not member.startswith("_"):
                    yield from arguments(f"{name}.{member}", value)
                elif not member.startswith("_") and member not in getattr(thing, "__dataclass_fields__", ()):
                    yield f"python {name}.{member}"


def commands(command=main, name="mudabench"):
    yield f"command {name}"
    for option in command.params:
        choices = option.type.choices if isinstance(option.type, click.Choice) else [""]
        for flag in (*option.opts, *option.secondary_opts):
            yield from (f"command {name} {flag} {choice}".rstrip() for choice in choices)
    for inner_name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {inner_name}")


def methods():
    for entry in registered_methods():
        yield from (f"method {entry.name} {mode}" for mode in (*entry.method.protocols, *entry.method.tracks))
        yield from (f"method {entry.name} {key}={value!r}" for key, value in entry.method.Config())
        if issubclass(entry.method, mudabench.DeepMethod):  # a saved model holds its tensors under these names
            state = small_trainer(entry.name, [range(4)] * 2, track="full").method.state_dict()
            shapes = repr(sorted((key, tuple(tensor.shape)) for key, tensor in state.items()))
            yield f"tensors {entry.name} {hashlib.sha256(shapes.encode()).hexdigest()[:12]}"


def formats():
    for model in (RunRecord, Curves):
        schema = model.model_json_schema()
        for part in (schema, *schema["$defs"].values()):
            yield from (
                f"stored {RELEASED_AS.get(part['title'], part['title'])}.{field}" for field in part["properties"]
            )
    yield from (f"column results {name}" for name in results_frame([]))
    yield from (f"column status {name}" for name in states_frame([]))
    yield from (f"suite {name}" for name in mudabench.list_suites().name)
    yield from (f"dataset {name}" for name in mudabench.list_datasets().name)


def surface():
    return {*python(), *commands(), *methods(), *formats()}


if __name__ == "__main__":
    print("\n".join(sorted(surface())))
