"""The builders of each kind of figure. They turn boards into a `Figure`, which any format can draw."""
