"""A user's program that needs format 2. Run beside `plugin.py` and `sites/`, it made the other files here."""

import mudabench

common = {"dataset": "sites", "target": "c", "seed": 0, "steps": 8, "device": "cpu", "quiet": True}
pooled = common | {"protocol": "source-combine"}

mudabench.run(method="source-only", label_shift="tail", **pooled)
mudabench.run(method="dan", search=2, **pooled)
mudabench.run(method="source-only", settings={"optimizer": "adam", "warmup": 2, "normalize": "zscore"}, **pooled)
mudabench.run(method="logger", plugins=["plugin.py"], save_model=True, **pooled)
mudabench.run(method="nearest-neighbor", save_model=True, **pooled)

mudabench.write_bundle("bundle.zip")
mudabench.write_report("report.csv", format="csv")
