"""Running a recipe on a dataset: what `prepare`, `build` and `stream` share."""
