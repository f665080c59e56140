"""Static checks: the faults of an image that can be seen without booting it."""
