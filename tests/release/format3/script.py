"""A user's program on tables with ids, a category and gaps. Run beside `sites/`, it made the other files here."""

from pathlib import Path

import pandas as pd

import mudabench

common = {"dataset": "sites", "target": "c", "seed": 0, "save_model": True, "device": "cpu", "quiet": True}

mudabench.run(method="dan", protocol="source-combine", steps=8, **common)
mudabench.run(method="logistic", protocol="source-combine", steps=8, **common)
first = mudabench.adapt("sites", "first", target="c", device="cpu", quiet=True)

if not Path("sheet.csv").exists():
    sheet = pd.read_csv(first.sheet).head(20)
    rows = sheet.path.str.rpartition(":")[2].astype(int)
    sheet["label"] = pd.read_csv("sites/c.csv").label[rows].to_numpy()
    sheet.to_csv("sheet.csv", index=False)
mudabench.adapt("sites", "second", target="c", labels="sheet.csv", device="cpu", quiet=True)

Path("answers").mkdir(exist_ok=True)
for model in Path("results").glob("runs/*/model.safetensors"):
    mudabench.predict(model, "sites/c.csv", device="cpu").to_csv(f"answers/{model.parent.name}.csv", index=False)
mudabench.audit("sheet.csv").to_csv("audit.csv", index=False)
mudabench.write_bundle("bundle.zip")
mudabench.write_report("report.csv", format="csv")
