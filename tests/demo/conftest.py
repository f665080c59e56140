import os
import subprocess

import pytest

from tests.conftest import missing


@pytest.fixture(scope="session")
def namespace(tool):
    """The words that run a command as root in a mount namespace of its own."""
    as_root = () if os.geteuid() == 0 else (tool("sudo"), "--non-interactive")
    words = (*as_root, tool("unshare"), "--mount")
    if subprocess.run([*words, "true"], capture_output=True, check=False).returncode:
        missing("merging needs root, or sudo without a password")
    return words
