"""A described nodule, its text, and its forms: JSON, CSV and HTML."""
