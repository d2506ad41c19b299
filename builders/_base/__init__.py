"""The base classes of the corpora: finding their files, and writing their rows through `datasets`."""
