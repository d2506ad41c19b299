"""Dumps of Reddit's comments and submissions, as Pushshift and its successors publish them."""

from turnloom.builders.reddit.builder import RedditBuilder

__all__ = ["RedditBuilder"]
