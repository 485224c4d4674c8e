"""greenseg inside other programs."""
