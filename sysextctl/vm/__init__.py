"""Booting a node's config in QEMU, and judging what comes up."""
