"""A reader's corrections in a notebook."""
