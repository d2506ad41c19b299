"""Finding, opening and decoding files, on disk or at an address."""
