"""The networks of both papers, their baselines, and the parts of our own model."""
