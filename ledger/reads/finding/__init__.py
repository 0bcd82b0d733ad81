"""Finding runs and steps, and putting them in order."""
