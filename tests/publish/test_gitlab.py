"""The GitLab pipeline fits GitLab's schema, and its own scripts take a project to a store."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.publish.stores import file_of, write_recipe

EXAMPLE = Path(__file__).parents[2] / "examples/gitlab"
PARENT, CHILD = (yaml.safe_load((EXAMPLE / name).read_text()) for name in ("gitlab-ci.yml", "images.yml"))
# No QEMU here: in place of the boot, this renders the config that it would boot.
SYSEXTCTL = """sysextctl() {
  if [ "$1" = test ]; then shift; set -- render ignition "$@"; fi
  python -m sysextctl "$@"
}"""


def check_schema(*files):
    command = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.gitlab-ci", *files]
    return subprocess.run(command, capture_output=True, text=True, timeout=100)


def test_both_files_fit_gitlabs_schema_and_a_typo_does_not():
    Path("typo.yml").write_text((EXAMPLE / "images.yml").read_text().replace("resource_group", "resources"))
    said = check_schema(EXAMPLE / "gitlab-ci.yml", EXAMPLE / "images.yml", "typo.yml").stdout
    assert {line.split("::")[0].strip() for line in said.splitlines() if "::$" in line} == {"typo.yml"}


def test_only_the_last_job_has_the_environment_with_the_keys():
    jobs = PARENT | CHILD
    assert [name for name, job in jobs.items() if "environment" in job] == ["publish"]
    assert jobs["publish"]["stage"] == CHILD["stages"][-1] != jobs[".image"]["stage"]
    assert not {"needs", "when", "allow_failure"} & {*jobs["publish"], *jobs[".image"]}


def holds(rule, variables):
    left, right = (
        variables[side[1:]] if side.startswith("$") else side.strip('"') for side in rule["if"].split(" == ")
    )
    return left == right


class Runner:
    """Runs each job's `script` in bash in a fresh checkout, with the artifacts of earlier stages."""

    def __init__(self, checkout, store, secrets):
        self.checkout, self.store, self.secrets = checkout, store, secrets

    def pipeline(self, folder, branch):
        """Return the names of the child pipeline's jobs that ran."""
        variables = {"CI_COMMIT_BRANCH": branch, "CI_DEFAULT_BRANCH": "main"}
        variables |= {"STORE": self.store.destination, "STORE_URL": self.store.url}
        self._job(PARENT["plan"], folder / "plan", variables, [])
        generated = yaml.safe_load(
            (folder / "plan" / PARENT["release"]["trigger"]["include"][1]["artifact"]).read_text()
        )
        variables |= generated.pop("variables")
        jobs = {name: CHILD[job["extends"]] | job for name, job in generated.items()}
        jobs |= {name: job for name, job in CHILD.items() if "script" in job and not name.startswith(".")}
        ran, artifacts = [], []
        for stage in CHILD["stages"]:
            earlier = list(artifacts)
            for name, job in jobs.items():
                wanted = "rules" not in job or any(holds(rule, variables) for rule in job["rules"])
                if job["stage"] == stage and wanted:
                    artifacts += self._job(job, folder / name, variables, earlier)
                    ran.append(name)
        return ran

    def _job(self, job, folder, variables, artifacts):
        shutil.copytree(self.checkout, folder)
        for path in artifacts:
            shutil.copytree(path, folder / path.name, dirs_exist_ok=True)
        env = (
            os.environ | variables | job.get("variables", {}) | (self.secrets if "environment" in job else {})
        )
        env |= {"PATH": f"{Path(sys.executable).parent}:{env['PATH']}", "PYTHONPATH": str(EXAMPLE.parents[1])}
        command = ["bash", "-eo", "pipefail", "-c", "\n".join([SYSEXTCTL, *job["script"]])]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=200)
        assert done.returncode == 0, f"{folder.name} failed: {done.stderr}"
        paths = (folder / path for path in job.get("artifacts", {}).get("paths", ()))
        return [path for path in paths if path.exists()]


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_pipeline_releases(new_store, keys, tool, tmp_path):
    tool("mksquashfs")
    store, checkout = new_store("s3"), tmp_path / "checkout"
    write_recipe(checkout)
    shutil.copytree(keys, checkout / "keys", ignore=shutil.ignore_patterns("*.key"))
    project = f"url: {store.url}\nkeyring: keys/openpgp.gpg\nformat: verity\nextensions: {{demo: 1.0.0}}\n"
    (checkout / "sysext.yaml").write_text(project)
    # A File variable holds a path.
    secrets = {f"SYSEXTCTL_{key.upper()}_KEY": str(keys / f"{key}.key") for key in ("openpgp", "verity")}
    runner, images = Runner(checkout, store, secrets), [file_of("1.0.0"), file_of("1.0.0", "arm64")]

    assert runner.pipeline(tmp_path / "first", "main") == [*images, "publish"]
    assert store.offered() == set(images)
    signature = store.get("demo/SHA256SUMS.gpg")
    assert runner.pipeline(tmp_path / "again", "main") == ["nothing-to-build", "publish"]
    assert runner.pipeline(tmp_path / "branch", "topic") == ["nothing-to-build"]
    done = check_schema(tmp_path / "first/plan/jobs.yml", tmp_path / "again/plan/jobs.yml")
    assert done.returncode == 0, done.stdout

    write_recipe(checkout, text="changed, with the same revision")
    with pytest.raises(AssertionError, match=r"(?s)\.raw failed: .*already published"):
        runner.pipeline(tmp_path / "forgotten", "topic")
    assert store.get("demo/SHA256SUMS.gpg") == signature
