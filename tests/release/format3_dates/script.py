"""A user's program on a table that later versions read differently. It made the other files here.

The table has dates, two spellings of one category, and a row of units.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import mudabench

Path("sites").mkdir()
for seed, site in enumerate("abc"):
    random = np.random.default_rng(seed)
    is_worn = random.integers(0, 2, 40)
    table = pd.DataFrame(
        {
            "width": (7 + 3 * is_worn + random.normal(size=40)).round(2),
            "mass": (40 - 3 * is_worn + random.normal(size=40)).round(2),
            "oiled": random.choice(["Yes", "No"] if site == "c" else ["yes", "no"], 40),
            "seen": random.choice(["2020-01-01", "2020-02-01"], 40),
            "label": np.where(is_worn, "worn", "sound"),
        }
    )
    header, *rows = table.to_csv(index=False).splitlines(keepends=True)
    Path(f"sites/{site}.csv").write_text("".join([header, "mm,g,,,\n", *rows]))

first = mudabench.adapt("sites", "first", target="c", device="cpu", quiet=True)
sheet = pd.read_csv(first.sheet).head(20)
sheet["label"] = table.label[sheet.path.str.rpartition(":")[2].astype(int)].to_numpy()
sheet.to_csv("sheet.csv", index=False)
