"""A client for OCI registries. It knows nothing of recipes or stores."""
