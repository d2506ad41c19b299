"""Readers of file formats and of values, which know no corpus: JSON, tables, Parquet, pickles and times."""
