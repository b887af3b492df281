"""Images: photographs and digits, from files or from arrays."""
