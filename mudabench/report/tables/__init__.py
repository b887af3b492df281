"""The builders of each kind of table. They turn boards into a `Table`, which any format can write."""
