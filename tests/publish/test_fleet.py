"""examples/fleet, from a build to a pruned production store on the real S3 server."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.publish.stores import Store
from tests.support.recipes import ROOT


@pytest.mark.slow
def test_a_fleet_from_build_to_prune(new_store, run):
    shutil.copytree(ROOT / "examples/fleet", ".", dirs_exist_ok=True)
    bucket, project = new_store("s3"), Path("sysext.yaml")
    production = Store("s3", bucket.destination, bucket.url, Path("keys/openpgp.gpg").absolute())
    entry = f"production: {{to: {production.destination}, url: {production.url}}}"
    project.write_text(re.sub("production: .*", entry, project.read_text()))
    run("keygen", "keys")

    def ask(*arguments):
        return json.loads(run(*arguments, "--json").stdout)

    def release(before, version):
        project.write_text(project.read_text().replace(before, version))
        run("build")
        run("publish", "dist", "staging", "--keys", "keys", "--only-project")
        return ask("promote", "staging", "production", "--keys", "keys")["images"]

    def agents(store):
        (agent,) = ask("ls", store, "agent", "--arch", "x86-64")["extensions"]
        return {image["version"]: image["withdrawn"] for image in agent["images"]}

    assert [item["status"] for item in release("1.5.0", "1.5.0")] == ["promoted"] * 6
    Path("running.yaml").write_text(run("render", "butane", "--pool", "arm", "--store", "production").stdout)
    for before, version in (("1.5.0", "1.5.1"), ("1.5.1", "1.5.2"), ("1.5.2", "1.5.3")):
        new = [item["image"]["version"] for item in release(before, version) if item["status"] == "promoted"]
        assert new == [version] * 2

    endings = (".raw", ".spdx.json", ".provenance.json")
    built = [path for path in Path("dist").glob("*/*") if path.name.endswith(endings)]
    assert len(built) == 12 * 3
    for path in built:
        file = path.relative_to("dist")
        assert production.get(str(file)) == Path("stores/staging", file).read_bytes() == path.read_bytes()
    assert f"Path={production.url}/agent/".encode() in production.get("agent/agent.conf")
    assert "Path=https://staging.example.org/agent/" in Path("stores/staging/agent/agent.conf").read_text()

    run("withdraw", "production", "agent@1.5.3", "--keys", "keys")
    sound = dict.fromkeys(("1.4.2", "1.5.0", "1.5.1", "1.5.2"), False)
    assert agents("production") == agents(production.url) == sound | {"1.5.3": True}
    assert agents("staging") == sound | {"1.5.3": False}
    assert "withdrawn" in run("promote", "staging", "production", "--keys", "keys", status=1).stderr
    matches = ask("find", "heartbeat <0.4", "--from", "production")["matches"]
    assert len(matches) == 9 and sum(match["withdrawn"] for match in matches) == 2
    assert ask("find", "heartbeat >=0.4", "--from", production.url)["matches"] == []

    pruning = ("prune", "production", "--keep", "1", "--keep-used-by", "running.yaml")
    surplus = {f"agent-{label}.raw" for label in ("1.5.0-x86-64", "1.5.1-x86-64", "1.5.1-arm64")}
    offered = production.offered("agent")
    assert {item["image"]["file"] for item in ask(*pruning)["images"]} == surplus
    assert production.offered("agent") == offered
    run(*pruning, "--keys", "keys", "--yes")
    assert production.offered("agent") == offered - surplus
    for path in built:
        is_pruned = any(path.name.startswith(file.removesuffix(".raw")) for file in surplus)
        assert production.get(str(path.relative_to("dist"))) == (None if is_pruned else path.read_bytes())
    run("verify", "production")
