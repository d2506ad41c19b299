"""Pairs of a better and a worse answer to one prompt."""

from turnloom.processing.preference.recipe import Preference

__all__ = ["Preference"]
