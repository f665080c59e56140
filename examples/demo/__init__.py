"""`make demo`: the bundled recipes, built from real binaries on a loopback mirror."""
