name: tilde
description: A text editor for the terminal, with menus and the usual shortcuts
license: GPL-3.0-only
homepage: https://os.ghalkes.nl/tilde/
sources:
  tilde:
    # Debian 13 has no tilde. A node has no X11, and keeps its own editor.
    apt: {suite: bookworm, packages: [tilde], exclude: ["*-x11.mod", usr/bin/editor]}
    purl: pkg:deb/debian/tilde
probes:
  - {name: version, exec: [tilde, --version], expect: "${{version}}"}
