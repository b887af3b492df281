"""Works out how a folder is laid out, and finds its domains and samples."""
