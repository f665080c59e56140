"""Every workflow passes actionlint, and the release workflow's own commands take a project to a store."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import yaml

from tests.publish.stores import file_of, write_recipe

ROOT = Path(__file__).parents[2]
RELEASE = yaml.safe_load((ROOT / "examples/workflows/release.yml").read_text())


def test_every_workflow_passes_actionlint(tool):
    folders = (ROOT / ".github", ROOT / "examples", ROOT / "docs")
    workflows = [path for folder in folders for path in folder.glob("**/workflows/*.y*ml")]
    assert {"ci.yml", "release.yml", "update.yml"} <= {path.name for path in workflows}
    command = [tool("actionlint"), "-no-color", f"-shellcheck={tool('shellcheck')}", *workflows]
    done = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stdout + done.stderr


def test_only_the_gated_job_has_secrets_or_may_write():
    jobs = RELEASE["jobs"]
    assert RELEASE["permissions"] == {"contents": "read"}
    privileged = [name for name, job in jobs.items() if "secrets." in str(job) or "permissions" in job]
    assert privileged == ["publish"]
    assert (jobs["publish"]["needs"], jobs["publish"]["if"]) == ("build", "github.ref == 'refs/heads/main'")


def test_updates_are_locked_with_cosign_at_hand():
    steps = yaml.safe_load((ROOT / "examples/workflows/update.yml").read_text())["jobs"]["propose"]["steps"]
    text = "\n".join(step.get("uses") or step["run"] for step in steps)
    assert text.index("sigstore/cosign-installer") < text.index("sysextctl lock --update")


def commands(job, **variables):
    """The arguments of each sysextctl command in a job, as bash expands them."""
    scripts = [step["run"] for step in RELEASE["jobs"][job]["steps"] if "sysextctl " in step.get("run", "")]
    recorders = 'sysextctl() { echo "${@@Q}" >&2; }; cp() { echo cp "$@" >&2; }\n'
    done = subprocess.run(
        ["bash", "-ec", recorders + "\n".join(scripts)],
        env=os.environ | {"GITHUB_OUTPUT": os.devnull, "RELEASING": "true"} | variables,
        capture_output=True,
        text=True,
        check=True,
        timeout=30,
    )
    return [shlex.split(line) for line in done.stderr.splitlines()]


def test_the_release_workflow_releases(new_store, keys, run, tmp_path, monkeypatch):
    store, checkout = new_store("github"), tmp_path / "checkout"
    write_recipe(checkout)
    write_recipe(checkout, "agent")
    (checkout / "keys").mkdir()
    shutil.copy(store.keyring, checkout / "keys")
    monkeypatch.setenv("STORE", store.destination)
    monkeypatch.setenv("GITHUB_REPOSITORY", store.destination.removeprefix("github://"))

    def job(name, title, **variables):
        monkeypatch.chdir(shutil.copytree(checkout, tmp_path / title, dirs_exist_ok=True))
        for command in commands(name, **variables):
            if command[0] == "cp":
                subprocess.run(command, check=True, timeout=30)
            elif command[0] == "test":  # no QEMU here: render the config that it would boot
                run("render", "ignition", *command[1:])
            else:
                result = run(*command)
        return result.stdout

    def release(demo):
        wanted = f"demo: {demo}, agent: {{version: 2.0.0, architectures: [arm64]}}"
        project = f"url: {store.url}\nkeyring: keys/openpgp.gpg\nextensions: {{{wanted}}}\n"
        (checkout / "sysext.yaml").write_text(project)
        jobs = json.loads(job("plan", f"plan-{demo}"))["include"]
        for entry in jobs:
            image = f"{entry['name']}@{entry['version']}"
            job("build", entry["file"], IMAGE=image, ARCH=entry["arch"], NODE=entry["node"])
            shutil.copytree("dist", tmp_path / f"publish-{demo}/artifacts/image-{entry['file']}")
        with monkeypatch.context() as secrets:
            secrets.setenv("SYSEXTCTL_OPENPGP_KEY", (keys / "openpgp.key").read_text())
            job("publish", f"publish-{demo}")
        return {entry["file"]: entry["node"] for entry in jobs}

    first = release("1.0.0")
    assert first == {
        file_of("1.0.0"): "demo@1.0.0",
        file_of("1.0.0", "arm64"): "demo@1.0.0 agent@2.0.0",
        file_of("2.0.0", "arm64", "agent"): "agent@2.0.0 demo@1.0.0",
    }
    second = release("1.0.1")
    assert set(second) == {file_of("1.0.1"), file_of("1.0.1", "arm64")}
    assert store.offered() | store.offered("agent") == {*first, *second}
    assert job("plan", "again") == '{"include":[]}\n'
