"""Steps over a table of conversations."""
