"""One reader for each way that people keep a data set. Each gives `Found`, and none reads an image."""
