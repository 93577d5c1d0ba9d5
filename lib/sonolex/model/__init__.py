"""Our model as it runs, and the bundle that stores it."""
