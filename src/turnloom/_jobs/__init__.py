"""A whole build as data: a YAML file, or the manifest of an earlier build."""
