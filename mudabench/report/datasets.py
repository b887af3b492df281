"""What reports call the named benchmarks, and what they say of each."""

from typing import NamedTuple


class _About(NamedTuple):
    title: str
    summary: str


_DATASETS = {
    "amazon-reviews": _About("Amazon reviews", "Word counts of product reviews, which are for or against."),
    "digits-mini": _About("digits-mini", "Small pictures of handwritten and printed digits."),
    "digits3": _About("digits3", "Pictures of handwritten digits and house numbers."),
    "digits5": _About("Digits-five", "Pictures of handwritten, printed and photographed digits."),
    "domainnet": _About("DomainNet", "Everyday things, in six styles of picture."),
    "gas-drift": _About("gas-drift", "Readings of gas sensors, in batches between which the sensors aged."),
    "heart": _About("heart", "Patients of four hospitals, with heart disease or without."),
    "imageclef": _About("ImageCLEF", "Photographs of the classes that three collections share."),
    "office-caltech": _About("Office-Caltech", "The office objects that Office-31 and Caltech-256 share."),
    "office31": _About("Office-31", "Office objects, pictured by a shop, a good camera and a webcam."),
    "officehome": _About("Office-Home", "Everyday objects, in four styles of picture."),
    "pacs": _About("PACS", "Animals, things and people, as photos, art, cartoons and sketches."),
}


def dataset_title(name: str) -> str:
    return _DATASETS[name].title if name in _DATASETS else name


def dataset_summary(name: str) -> str:
    return _DATASETS[name].summary if name in _DATASETS else ""
