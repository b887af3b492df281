"""Copy what the built-in methods' classes declare into the catalog: python -m scripts.method_catalog"""

import json
from dataclasses import asdict

from mudabench.catalog.methods import METHODS_FILE, BuiltInMethod
from mudabench.interface.registry import Registered, registered_methods


def declared_methods() -> dict[str, BuiltInMethod]:
    """Return what the catalog should hold, as the classes declare it now."""
    return {entry.name: _describe(entry) for entry in registered_methods() if entry.source_digest is None}


def _describe(entry: Registered) -> BuiltInMethod:
    docstring = (entry.method.__doc__ or "").strip()
    fields = entry.method.Config.model_fields
    return BuiltInMethod(
        title=entry.title,
        summary=docstring.partition("\n")[0],
        citation=entry.method.citation,
        version=entry.method.version,
        settings={name: field.description or "" for name, field in fields.items()},
    )


def main() -> None:
    content = {name: asdict(method) for name, method in declared_methods().items()}
    METHODS_FILE.write_text(json.dumps(content, ensure_ascii=False, indent=2) + "\n", encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
