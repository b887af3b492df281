"""Seeds for unrelated random streams."""

import hashlib
import json


def derive_seed(*parts: object) -> int:
    """Return a 63-bit seed that is a hash of JSON values. Different values give unrelated streams."""
    digest = hashlib.sha256(json.dumps(parts).encode()).digest()
    return int.from_bytes(digest[:8]) >> 1
