"""Looking for trouble in text rows before they are trained on, and splitting them without a leak."""
