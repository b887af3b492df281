"""What `adapt` says at its end, and the page that repeats it with pictures."""
