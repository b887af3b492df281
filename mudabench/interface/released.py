"""What built-in methods were released with. Add a line for a new method, and never change one."""

_DCTN = "threshold rounds pretraining discriminator_lr mining adversarial pseudo_labels schedule"
_RELEASE_1 = {
    **dict.fromkeys(("source-only", "bn-only", "adabn", "nearest-neighbor"), ""),
    **dict.fromkeys(("dan", "d-coral", "ddc", "revgrad"), "weight"),
    **dict.fromkeys(("mfsan", "mfsan-disc", "mfsan-mmd"), "weight alignment disc_norm disc_on reset_momentum"),
    **dict.fromkeys(("dctn", "dctn-released"), _DCTN),
    "cdan": "weight entropy",
    "drcn": "weight noise",
    "gfk": "dimensions",
    "m3sda": "weight beta",
    "mcc": "weight temperature",
    "mcd": "weight balance_weight feature_updates",
    "mdan": "weight gamma form",
    "rtn": "weight entropy_weight",
    "sgf": "dimensions samples components",
    "tca": "components mu",
}
_LATER = {
    **dict.fromkeys(("shot", "decision"), "pretraining weight rounds"),
    **dict.fromkeys(("fixmatch", "dael"), "weight threshold"),
    **dict.fromkeys(("iwdan", "iwcdan"), "weight rounds"),
    "aad": "pretraining neighbors beta",
    "graph-ridge": "components power offsets penalty neighbors smoothing rounds target_share balance",
    "mdd": "weight margin",
    "sframe": "templates wavelets rounds examples cost",
}

# The settings of each method in its first release. They are in every run's hash, and later ones only where changed.
FIRST_SETTINGS = {method: settings.split() for method, settings in (_RELEASE_1 | _LATER).items()}

# A plug-in may be older than any other built-in method, and so may have its name.
RESERVED_NAMES = frozenset(_RELEASE_1)
