"""The committee, which `adapt` runs."""
