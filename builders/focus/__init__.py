"""FoCus (Jang et al. 2022): dialogues about landmarks, grounded in a persona and in Wikipedia paragraphs."""

from turnloom.builders.focus.builder import FocusBuilder

__all__ = ["FocusBuilder"]
