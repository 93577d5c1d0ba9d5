"""Training and testing our model."""
