"""The baseline: MFSAN in plain PyTorch, with its authors' settings. It shares no code with mudabench.

It has ImageFolder with per-image transforms, and WORKERS loader processes for each domain (the authors use one).
Like their code it leaves torch's precision as it is, which on a recent GPU means TF32 in convolutions.

python -m benchmarks.baseline_mfsan IMAGES WEIGHTS STEPS WORKERS
"""

import json
import math
import sys
import time
from collections.abc import Iterator

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchvision import datasets, models, transforms

from benchmarks.generated import CLASSES
from benchmarks.measuring import Figures, peak_gigabytes


def batches(folder: str, size: int, workers: int, device: str) -> Iterator[list[Tensor]]:
    steps = [transforms.Resize((256, 256)), transforms.RandomCrop(224), transforms.RandomHorizontalFlip()]
    images = datasets.ImageFolder(folder, transforms.Compose([*steps, transforms.ToTensor()]))
    loader = DataLoader(images, size, shuffle=True, drop_last=True, num_workers=workers, pin_memory=device == "cuda")
    while True:
        yield from ([tensor.to(device) for tensor in batch] for batch in loader)


def neck() -> nn.Module:
    layers: list[nn.Module] = []
    for channels, kernel in ((2048, 1), (256, 3), (256, 1)):
        layers += [
            nn.Conv2d(channels, 256, kernel, padding=kernel // 2, bias=False),
            nn.BatchNorm2d(256),
            nn.ReLU(True),
        ]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def mmd(source: Tensor, target: Tensor) -> Tensor:
    rows, half = torch.cat([source, target]), len(source)
    distances = (rows[:, None] - rows[None]).square().sum(dim=2)
    bandwidth = distances.detach().sum() / (len(rows) ** 2 - len(rows))
    kernel = torch.stack([torch.exp(-distances / (bandwidth * 2.0**q)) for q in range(-2, 3)]).sum(dim=0)
    return kernel[:half, :half].mean() + kernel[half:, half:].mean() - 2 * kernel[:half, half:].mean()


def precision() -> str:
    """Return the precision that torch's defaults give on this machine."""
    has_tf32 = torch.cuda.is_available() and torch.cuda.is_tf32_supported()
    return "fp32 with TF32 convolutions" if has_tf32 and torch.backends.cudnn.allow_tf32 else "fp32"


def measure(images: str, weights: str, steps: int, workers: int, batch_size: int = 32) -> Figures:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    resnet = models.resnet50()
    resnet.load_state_dict(load_file(weights))
    backbone = nn.Sequential(*list(resnet.children())[:-2]).to(device)
    necks = nn.ModuleList(neck() for _ in range(2)).to(device)
    heads = nn.ModuleList(nn.Linear(256, CLASSES) for _ in range(2)).to(device)
    groups = [{"params": backbone.parameters(), "lr": 1e-3}, {"params": [*necks.parameters(), *heads.parameters()]}]
    optimizer = torch.optim.SGD(groups, lr=1e-2, momentum=0.9, weight_decay=5e-4)  # type: ignore[arg-type]
    domains = ("dslr", "webcam", "amazon")
    *sources, target = (batches(f"{images}/{name}", batch_size, workers, device) for name in domains)

    seconds = []
    for count in (max(len(sources), steps // 5), steps):  # the first stretch warms up
        started = time.perf_counter()
        for step in range(count):
            j = step % 2
            (x, y), (unlabelled, _) = next(sources[j]), next(target)
            source, shared = necks[j](backbone(x)), backbone(unlabelled)
            targets = [each(shared) for each in necks]
            first, second = (head(rows).softmax(dim=1) for head, rows in zip(heads, targets, strict=True))
            adaptation = mmd(source, targets[j]) + (first - second).abs().mean()
            loss = nn.functional.cross_entropy(heads[j](source), y) + math.tanh(step / 4000) * adaptation
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()  # waits for the device
        seconds.append(time.perf_counter() - started)
    memory = torch.cuda.max_memory_reserved() / 1e9 if device == "cuda" else peak_gigabytes()
    return {"ms a step": 1000 * seconds[1] / steps, "GB": memory, "seconds to warm up": seconds[0]}


if __name__ == "__main__":
    print(f"The baseline trains in {precision()}.", file=sys.stderr)
    print(json.dumps(measure(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))))
