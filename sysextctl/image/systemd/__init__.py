"""Parses the files that systemd's programs read, as strictly as those programs do."""
