"""A researcher's own study: evaluating a bundle on their scans, and adapting it to them."""
