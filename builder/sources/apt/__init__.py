"""Implements the `apt` kind of source: packages of a signed Debian archive."""
