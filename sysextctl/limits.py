"""Bounds on untrusted input, each far above real use. docs/limits.md lists them."""

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

DOWNLOAD_BYTES = 8 * GIB
UNPACKED_BYTES = 16 * GIB
ARCHIVE_MEMBERS = 200_000
ARCHIVE_HEADER_BYTES = 1 * MIB
DECOMPRESSOR_MEMORY = 256 * MIB
METADATA_BYTES = 32 * MIB  # an index, a manifest, a lock, a checksum file or a page of an API
YAML_BYTES = 4 * MIB
YAML_DEPTH = 64
YAML_NODES = 200_000  # with every alias counted as all that it stands for
REDIRECTS = 10
