"""Made-up data of Office-31's size, so that the benchmarks need no download."""

from pathlib import Path

import numpy as np
from PIL import Image

SIZES = {"amazon": 2817, "dslr": 498, "webcam": 795}
SIDES = {"amazon": 300, "dslr": 1000, "webcam": 500}  # about those of the real photographs
CLASSES = 31


def features(folder: Path) -> Path:
    """Write features that are sparse and non-negative, as ResNet-50's are."""
    random = np.random.default_rng(0)
    patterns = random.standard_normal((CLASSES, 2048))
    folder.mkdir()
    for name, size in SIZES.items():
        y = np.arange(size) % CLASSES
        x = 0.15 * patterns[y] + 0.1 * random.standard_normal(2048) + random.standard_normal((size, 2048))
        np.savez(folder / f"{name}.npz", x=(x - 0.5).clip(min=0).astype(np.float32), y=y)
    return folder


def many_classes(folder: Path, target_rows: int, classes: int = 1000, width: int = 64) -> Path:
    """Write three domains with many classes. Narrow features make the predictions most of what a run holds."""
    random = np.random.default_rng(0)
    patterns = random.standard_normal((classes, width))
    folder.mkdir()
    for name, size in {"first": 4000, "second": 4000, "target": target_rows}.items():
        y = np.arange(size) % classes
        x = patterns[y] + random.standard_normal((size, width))
        np.savez(folder / f"{name}.npz", x=x.astype(np.float32), y=y)
    return folder


def sites(folder: Path, rows: int, classes: int = 6, width: int = 128) -> Path:
    """Write three labelled sites and a new one, each with its own gain and offset. The classes overlap."""
    random = np.random.default_rng(0)
    patterns = 0.25 * random.standard_normal((classes, width))
    y = np.arange(rows) % classes
    folder.mkdir()
    for name in ("north", "south", "east", "new"):
        x = (patterns[y] + random.standard_normal((rows, width))) * random.uniform(0.5, 2, width) + random.random(width)
        if name == "new":
            np.savez(folder / "new.npz", x=x.astype(np.float32))
        else:
            np.savez(folder / f"{name}.npz", x=x.astype(np.float32), y=y)
    return folder


def photographs(folder: Path, scale: float = 1, side: int | None = None) -> Path:
    """Write smooth random pictures as JPEG files, `scale` times as many as Office-31 has."""
    random = np.random.default_rng(0)
    for name, size in SIZES.items():
        for index in range(round(scale * size)):
            path = folder / name / f"class{index % CLASSES}" / f"{index}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            coarse = Image.fromarray(random.integers(256, size=(24, 24, 3), dtype=np.uint8))
            coarse.resize((side or SIDES[name],) * 2, Image.Resampling.BILINEAR).save(path, quality=85)
    return folder


def resnet_weights(file: Path) -> Path:
    """Write a ResNet-50 with random weights."""
    import timm
    from safetensors.torch import save_file

    save_file(timm.create_model("resnet50").state_dict(), file)
    return file
