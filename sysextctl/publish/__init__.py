"""Adding images to a release store, so that no crash and no second publisher loses one."""
