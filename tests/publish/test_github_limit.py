"""GitHub allows a release 1,000 assets. Whatever else happens, a bad image can still be withdrawn."""

import pytest

from sysextctl.base.progress import Progress
from sysextctl.net.web import Client
from sysextctl.publish.stores.github import GitHubTarget
from sysextctl.release.gate import PublishError
from sysextctl.release.manifest import SIGNATURE_COPY
from tests.publish.stores import file_of


@pytest.fixture
def kind():
    return "github"


@pytest.fixture
def fill(store, github):
    """fill(N) adds assets to the release until it has N, and returns the release."""

    def up_to(total):
        repository = store.destination.removeprefix("github://")
        release = github.release(repository, "demo") or github.add_release(repository, "demo")
        for number in range(len(github.assets_of(release)), total):
            github.add_asset(release, f"old-{number}.spdx.json", b"{}")
        return release

    return up_to


@pytest.fixture
def listed(store):
    """listed() returns the release as a publisher sees it, and the warnings that it gives."""

    def read():
        warnings, progress = [], Progress()
        progress.warn = warnings.append
        folder = GitHubTarget(store.destination, Client(), progress).folder("demo")
        folder.names()
        return folder, warnings

    return read


def drop(github, release, name):
    del github.assets[github.assets_of(release)[name]["id"]]


def writes(github):
    return [entry for entry in github.log if entry[0] != "GET"]


def test_a_release_that_is_filling_up_is_named_once(fill, listed):
    fill(798)
    folder, warnings = listed()
    folder.require_room(["a", "old-1.spdx.json"], withdrawal=False)
    assert warnings == []
    for _ in range(2):
        folder.require_room(["a", "b"], withdrawal=False)
    assert warnings == [
        f"{folder.place} is filling up: it will have 800 assets, and takes no new image beyond 950; "
        "free places with `sysextctl prune`"
    ]


def test_only_a_withdrawal_may_use_the_reserve(fill, listed, github):
    fill(948)
    folder, _ = listed()
    folder.require_room(["a", "b"], withdrawal=False)
    with pytest.raises(PublishError, match="has 948 assets and no room for 3 more"):
        folder.require_room(["a", "b", "c"], withdrawal=False)
    fill(998)
    folder, _ = listed()
    folder.require_room([], withdrawal=True)
    folder.require_room(["old-1.spdx.json"], withdrawal=False)
    fill(999)
    with pytest.raises(PublishError, match="is full: it has 999 of the 1000") as refusal:
        listed()[0].require_room([], withdrawal=True)
    assert refusal.value.remedy.startswith("delete at least 1 of its assets")
    assert writes(github) == []


def test_publish_refuses_before_its_first_write(store, github, fill, publish, built, run, keys):
    publish(store, built("1.0.0"))
    fill(949)
    github.log.clear()
    for options in ((), ("--dry-run",)):
        assert "has 949 assets and no room" in publish(store, built("1.0.1"), *options, status=1).stderr
    assert writes(github) == []
    assert "is filling up" in run("withdraw", store.destination, "demo@1.0.0", "--keys", keys).stderr
    assert store.offered() == set()


def test_a_full_release_can_withdraw_again_and_again(store, github, fill, publish, built, run, keys):
    versions = ("1.0.0", "1.0.1", "1.0.2")
    for version in versions:
        publish(store, built(version))
    drop(github, fill(0), SIGNATURE_COPY)  # as an earlier release left it
    release = fill(1000)
    files = {name for name in github.assets_of(release) if not name.startswith("_")}
    for version in versions[:2]:
        run("withdraw", store.destination, f"demo@{version}", "--keys", keys)
    assert store.offered() == {file_of("1.0.2")}
    assert files <= github.assets_of(release).keys()


def test_a_full_release_with_nothing_to_spare_says_what_to_delete(
    store, github, fill, publish, built, run, keys
):
    publish(store, built("1.0.0", "1.0.1"))
    drop(github, fill(0), SIGNATURE_COPY)
    release = fill(1000)
    github.log.clear()
    said = run("withdraw", store.destination, "demo@1.0.0", "--keys", keys, status=1).stderr
    assert "delete at least 1 of its assets" in said and writes(github) == []
    drop(github, release, "old-999.spdx.json")
    github.add_asset(release, "_part-of-a-stopped-run", b"bytes")
    run("withdraw", store.destination, "demo@1.0.0", "--keys", keys)
    assert store.offered() == {file_of("1.0.1")}
    assert store.get(f"demo/{SIGNATURE_COPY}") == store.get("demo/SHA256SUMS.gpg")
