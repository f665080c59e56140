"""Input past each stated limit is refused by the real program, soon, and under the kernel's cap on memory."""

import tarfile
from pathlib import Path

import pytest
import zstandard

from sysextctl.base import limits
from tests.support.recipes import spawn, write_recipe

CAP = 400 * limits.MIB  # it counts address space that may be written, such as idle threads' stacks
BUILD = ("build", "agent@1", "--arch", "arm64")
ANY_DIGEST = "0" * 64


def huge(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        file.truncate(CAP + limits.MIB)  # so that reading it whole would fail


def endless(handler):
    handler.send_response(200)
    handler.end_headers()
    while True:
        handler.wfile.write(bytes(limits.MIB))


def source(keys):
    write_recipe(f"sources: {{a: {{{keys}, install: [{{from: a, to: /usr/bin/}}]}}}}")


def archive(size, count):
    member = tarfile.TarInfo("other")
    member.size = size
    source("path: a.tar.zst")
    Path("recipes/agent/a.tar.zst").write_bytes(zstandard.compress(member.tobuf(tarfile.GNU_FORMAT) * count))


def download(server):
    url = server.add("/a", lambda handler: handler.reply(200, b"", {"Content-Length": 9 * limits.GIB}))
    source(f"url: '{url}', sha256: '{ANY_DIGEST}'")


def checksum_file(server):
    source(f"url: '{server.url}/a', checksums: '{server.add('/sums', endless)}'")


def aliases(server):
    levels = "".join(f"k{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 12))
    write_recipe(f"k0: &a0 x\n{levels}")


def stored(path):
    return lambda server: (write_recipe(), huge(path))


CASES = {
    "download": (download, "limit of 8 GiB"),
    "checksum file": (checksum_file, "limit of 32 MiB"),
    "unpacked size": (lambda server: archive(17 * limits.GIB, 1), "limit of 16 GiB"),
    "members": (lambda server: archive(0, limits.ARCHIVE_MEMBERS + 1), "limit of 200,000"),
    "YAML size": (stored("recipes/agent/recipe.yaml"), "limit of 4 MiB"),
    "YAML depth": (lambda server: write_recipe("start: " + "[" * 1_000_000), "limit of 64 levels"),
    "YAML aliases": (aliases, "limit of 200,000"),
    "lock": (stored("sysext.lock"), "limit of 32 MiB"),
    "index": (stored("dist/agent/index.json"), "limit of 32 MiB"),
}


@pytest.mark.parametrize("case", CASES)
def test_input_past_a_limit(server, tool, case):
    arrange, message = CASES[case]
    arrange(server)
    with spawn(*BUILD, prefix=[tool("prlimit"), f"--data={CAP}", "--cpu=30"]) as process:
        _, stderr = process.communicate(timeout=100)
    assert process.returncode in (1, 2), stderr
    assert message in stderr
    assert "Traceback" not in stderr
    assert not list(Path().rglob("*.raw"))
