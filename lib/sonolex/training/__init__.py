"""The training loop, and the jobs that apply it to each model and split."""
