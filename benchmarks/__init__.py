"""`make bench`: sysextctl against curl, tar and mksquashfs, on real files from a loopback mirror."""
