"""Each job of the matrix builds the very file that the matrix names."""

import json
from pathlib import Path

import pytest

from tests.support.server import Server


@pytest.mark.parametrize(
    ("releases", "wanted", "files"),
    [
        ("1.2.3", "{revision: 1}", ["1.2.3-r1-x86-64", "1.2.3-r1-arm64"]),
        (
            "1.2.3 1.3.0",
            '[{version: "1", architectures: [arm64]}, {version: "1.2", revision: 2, architectures: [amd64]}]',
            ["1.3.0-arm64", "1.2.3-r2-x86-64"],
        ),
        (
            "1.2.3",
            "[{version: 1.2.3, architectures: [amd64]}, {version: 1.2, revision: 1, architectures: [arm64]}]",
            ["1.2.3-x86-64", "1.2.3-r1-arm64"],
        ),
        ("9.0 9.1", '{version: "9", architectures: [arm64]}', ["9.1-arm64"]),
    ],
)
def test_a_job_builds_its_file(run, tool, releases, wanted, files):
    tool("mksquashfs")
    with Server() as server:
        server.add("/versions", releases.replace(" ", "\n"))
        Path("recipes/demo").mkdir(parents=True)
        Path("recipes/demo/recipe.yaml").write_text(
            f"name: demo\ndescription: A demo\nversions: {{text: '{server.url}/versions'}}\n"
            "files: [{to: /usr/share/demo, text: hello}]"
        )
        Path("sysext.yaml").write_text(f"extensions:\n  demo: {wanted}")
        run("lock")
    jobs = json.loads(run("matrix", "store", "--locked").stdout)["include"]
    assert [job["file"] for job in jobs] == [f"demo-{file}.raw" for file in files]
    for number, job in enumerate(jobs):
        run("build", f"demo@{job['version']}", "--arch", job["arch"], "--locked", "--out", f"job{number}")
        assert [path.name for path in Path(f"job{number}").glob("*/*.raw")] == [job["file"]]
