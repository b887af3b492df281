"""Seeds for unrelated random streams."""

import hashlib
import json


def derive_seed(*parts: object) -> int:
    """A 63-bit seed from JSON values; different parts give unrelated streams."""
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:8]) >> 1
