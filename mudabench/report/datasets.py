"""What reports call the named benchmarks, and what they say of each."""

from typing import NamedTuple


class _AboutDataset(NamedTuple):
    title: str
    summary: str


_DATASETS = {
    "amazon-reviews": _AboutDataset("Amazon reviews", "Word counts of product reviews, which are for or against."),
    "digits-mini": _AboutDataset("digits-mini", "Small pictures of handwritten and printed digits."),
    "digits3": _AboutDataset("digits3", "Pictures of handwritten digits and house numbers."),
    "digits5": _AboutDataset("Digits-five", "Pictures of handwritten, printed and photographed digits."),
    "domainnet": _AboutDataset("DomainNet", "Everyday things, in six styles of picture."),
    "gas-drift": _AboutDataset("gas-drift", "Readings of gas sensors, in batches between which the sensors aged."),
    "heart": _AboutDataset("heart", "Patients of four hospitals, with heart disease or without."),
    "imageclef": _AboutDataset("ImageCLEF", "Photographs of the classes that three collections share."),
    "office-caltech": _AboutDataset("Office-Caltech", "The office objects that Office-31 and Caltech-256 share."),
    "office31": _AboutDataset("Office-31", "Office objects, pictured by a shop, a good camera and a webcam."),
    "officehome": _AboutDataset("Office-Home", "Everyday objects, in four styles of picture."),
    "pacs": _AboutDataset("PACS", "Animals, things and people, as photos, art, cartoons and sketches."),
}


def dataset_title(name: str) -> str:
    return _DATASETS[name].title if name in _DATASETS else name


def dataset_summary(name: str) -> str:
    return _DATASETS[name].summary if name in _DATASETS else ""
