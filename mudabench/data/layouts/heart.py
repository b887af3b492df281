"""Reads UCI's Heart Disease files, one for each of four hospitals."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mudabench.core.errors import MudabenchError
from mudabench.data.arrays.rows import ArrayPlace, array_split
from mudabench.data.layouts.found import Found, FoundDomain, Reading
from mudabench.data.settings import SETTINGS_FILE
from mudabench.data.tables.schema import Schema

_FILES = {hospital: f"processed.{hospital}.data" for hospital in ("cleveland", "hungarian", "switzerland", "va")}
_FEATURES = tuple("age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal".split())  # noqa: SIM905


def holds_heart(folder: Path) -> bool:
    """Return whether a folder has the four files. A copy with its own settings is read as ordinary tables."""
    return all((folder / name).is_file() for name in _FILES.values()) and not (folder / SETTINGS_FILE).exists()


def read_heart(reading: Reading) -> Found:
    domains = {hospital: _read_hospital(reading, hospital) for hospital in _FILES}
    return Found(reading=reading, layout="UCI's Heart Disease files", domains=domains, takes_settings=False)


def _read_hospital(reading: Reading, hospital: str) -> FoundDomain:
    file = reading.root / _FILES[hospital]
    try:
        table = pd.read_csv(file, header=None, na_values="?", dtype=float).set_axis([*_FEATURES, "diagnosis"], axis=1)
        diagnoses = table.pop("diagnosis").astype(int)
    except ValueError as error:
        raise MudabenchError(f"{file} is not as UCI gives it, with 14 numbers in each row ({error}).") from error
    table["chol"] = table["chol"].replace(0, np.nan)  # 0 means that it was not measured
    labels = np.where(diagnoses == 0, "healthy", "disease")  # 1 to 4 are degrees of disease
    split = array_split(reading, ArrayPlace(file, hospital), table.to_numpy(), labels)
    return {"train": replace(split, feature_names=_FEATURES, schema=Schema.of_numbers(_FEATURES))}
