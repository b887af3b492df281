"""A user's program. Run beside `plugin.py`, `features/` and `pictures/`, it made all here but the digits-mini runs."""

import mudabench

common = {"target": "c", "seed": 0, "steps": 8, "device": "cpu", "quiet": True, "results_dir": "results"}
features = common | {"dataset": "features", "plugins": ["plugin.py"]}
pictures = common | {"dataset": "pictures"}

mudabench.run(protocol="multi-source", method="source-only,mfsan", **features)
mudabench.run(protocol="multi-source", method="dctn", shift="overlap", **features)
mudabench.run(protocol="multi-source", method="dan", shift="disjoint", save_model=True, **features)
mudabench.run(protocol="source-combine", method=["shot", "dan"], settings={"warmup": 3}, save_model=True, **features)
mudabench.run(protocol="source-combine", method="graph-ridge", save_model=True, **features)
mudabench.run(protocol="single-best", method="tca", settings={"normalize": "histogram"}, save_model=True, **features)
mudabench.run(protocol="source-combine", method="dan", settings={"weight": 1e38}, **features)  # diverges

mudabench.run(protocol="source-combine", method="revgrad", track="frozen", **pictures)
augmented = {"resize": 20, "augment": True, "holdout": 0.2, "eval_points": 2, "batch_size": 8}
mudabench.run(protocol="multi-source", method="mfsan", backbone="cnn-mini", settings=augmented, **pictures)

mudabench.write_bundle("bundle.zip")
mudabench.write_report("report.csv", format="csv")
