"""Slow libraries are loaded only when they are needed, and never by a worker thread."""

import os
import subprocess
import sys

from tests.support.recipes import ROOT

PROGRAM = """
import sys
from sysextctl.api.publishing import publish_images
from sysextctl.api.verify import verify
from sysextctl.base.tasks import parallel
from sysextctl.net.web import Client
from tests.support.watch_imports import watch

assert not {"requests", "urllib3", "ssl", "boto3", "cryptography"} & set(sys.modules)
watch()
"""


def imported_by_workers(statement, *arguments):
    command = [sys.executable, "-c", PROGRAM + statement, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_the_first_request_may_come_from_several_workers(server, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login a password b\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    statement = "parallel(Client().get, sys.argv[1:] * 4)"
    assert imported_by_workers(statement, server.add("/file", b"bytes")) == []


def test_uploads_import_nothing(store, built, keys):
    statement = "publish_images(sys.argv[1], sys.argv[2], keys=sys.argv[3])"
    assert imported_by_workers(statement, built("1.0.0", "1.1.0"), store.destination, keys) == []
