"""Sets bounds on untrusted input, each far above real use. docs/reference/limits.md lists them."""

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

DOWNLOAD_BYTES = 8 * GIB
UNPACKED_BYTES = 16 * GIB
ARCHIVE_MEMBERS = 200_000
ARCHIVE_HEADER_BYTES = 1 * MIB
PATHS_BYTES = 64 * MIB  # all the names of an archive; all the folders that the paths of a tree imply
DECOMPRESSOR_MEMORY = 256 * MIB
METADATA_BYTES = 32 * MIB  # an index, a manifest, a lock, a checksum file or a page of an API
PACKAGE_INDEX_BYTES = 256 * MIB  # unpacked; Debian's largest has 57 MB
YAML_BYTES = 4 * MIB
YAML_DEPTH = 64
YAML_NODES = 200_000  # with every alias counted as all that it stands for
YAML_NODE_CHARACTERS = 100  # of a long text, for each further value that it counts as
REDIRECTS = 10
