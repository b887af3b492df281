"""Getting a benchmark from where it is published: fetching its files, checking them and converting them."""
