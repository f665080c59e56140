"""A publisher is killed, or overtaken by another, before each of its writes in turn."""

import itertools
import json
import os
from contextlib import ExitStack

import pytest

from sysextctl import promote_images, prune_store
from tests.publish.rival import rival, running
from tests.publish.stores import file_of, folder_of, write_recipe

OLD, NEW, OTHER = file_of("1.0.0"), file_of("1.0.1"), file_of("1.0.2")
# A server's many steps take minutes in all, so `make publish-test` has those.
SWEPT = os.environ.get("SWEEP_STORES", "folder").split()
PAGED = ("folder", "s3")
# A registry has no conditional write, so it takes one publisher at a time.
CONTESTED = [kind for kind in SWEPT if kind != "oci"]


def at_each_write(new_store, kind, out, keys, prepare=lambda store: None):
    return at_each_write_of(lambda store, step: rival(store, out, step, keys=keys), new_store, kind, prepare)


def at_each_write_of(start, new_store, kind, prepare):
    """A fresh store, and a publisher that waits before its first write; then its second...."""
    for step in itertools.count(1):
        store = new_store(kind)
        prepare(store)
        with start(store, step) as publisher:
            if (outcome := publisher.outcome()) != "waiting":
                assert outcome == "done" and step > 6
                return
            yield store, publisher


@pytest.mark.parametrize("kind", SWEPT)
def test_a_killed_publish_is_finished_by_the_next(kind, new_store, publish, built, keys):
    seen = []
    out = built("1.0.1")
    for store, publisher in at_each_write(new_store, kind, out, keys, lambda s: publish(s, built("1.0.0"))):
        publisher.kill()
        seen.append(store.offered())
        assert store.get(f"demo/{OLD}")  # a node that pins a hash never notices
        publish(store, built("1.0.1", compression="gzip"))  # a clean checkout, which packs other bytes
        assert store.offered() == {OLD, NEW}

    assert_one_change(seen, kind, {OLD}, {OLD, NEW})


def assert_one_change(seen, kind, before, after):
    """A node that updates sees the old release; then, briefly, one that it refuses; then the new one."""
    phases = [(offered, len(list(steps))) for offered, steps in itertools.groupby(seen)]
    refusing = {"folder": [(None, 1)], "s3": [(None, 1)], "github": [(None, 3)], "oci": []}[kind]
    assert phases[0][0] == before
    assert [phase for phase in phases[1:] if phase[0] != after] == refusing


@pytest.mark.parametrize("kind", SWEPT)
def test_a_killed_promotion_is_finished_by_the_next(kind, new_store, publish, built, keys):
    seen, old, staging = [], built("1.0.0"), new_store("folder")
    publish(staging, built("1.0.1"))

    def start(store, step):
        return running(promote_images, staging.destination, store.destination, "demo", step=step, keys=keys)

    for store, promoter in at_each_write_of(start, new_store, kind, lambda store: publish(store, old)):
        promoter.kill()
        seen.append(store.offered())
        promote_images(staging.destination, store.destination, "demo", keys=keys)
        assert store.offered() == {OLD, NEW}
        assert store.index()[NEW] == staging.index()[NEW]
        for file in (NEW, *(each["file"] for each in staging.index()[NEW]["attachments"])):
            assert store.get(f"demo/{file}") == staging.get(f"demo/{file}")
        assert kind not in PAGED or NEW.encode() in store.get("demo/index.html")
    assert_one_change(seen, kind, {OLD}, {OLD, NEW})


def pruner(keys):
    return lambda store, step: running(prune_store, store.destination, step=step, keep=1, yes=True, keys=keys)


@pytest.mark.parametrize("kind", CONTESTED)
def test_a_killed_prune_is_finished_by_the_next(kind, new_store, publish, built, keys):
    seen, out = [], built("1.0.0", "1.0.1")
    for store, pruning in at_each_write_of(pruner(keys), new_store, kind, lambda store: publish(store, out)):
        pruning.kill()
        seen.append(store.offered())  # which fetches all that is offered
        prune_store(store.destination, keep=1, yes=True, keys=keys)
        assert store.offered() == {NEW} == set(store.index())
        assert [name for name in folder_of(store).names() if "1.0.0" in name] == []
        assert kind not in PAGED or b"1 pruned" in store.get("demo/index.html")
    assert_one_change(seen, kind, {OLD, NEW}, {NEW})


@pytest.mark.slow
def test_an_overtaken_prune_never_takes_the_last_sound_image(new_store, publish, built, keys, run):
    out, kept = built("1.0.0", "1.0.1"), set()
    for store, pruning in at_each_write_of(pruner(keys), new_store, "folder", lambda s: publish(s, out)):
        run("withdraw", store.destination, "demo@1.0.1", "--keys", keys)
        assert pruning.resume() == "done"
        assert store.index()[NEW]["withdrawn"] and store.offered() == set(store.index()) - {NEW}
        kept.add(OLD in store.index())
        assert (store.get(f"demo/{OLD}") is not None) == (OLD in store.index())
    assert kept == {True, False}  # it stays unless the pruning was decided before the withdrawal


@pytest.mark.slow
def test_an_overtaken_prune_takes_nothing_that_it_did_not_list(new_store, publish, built, keys):
    out = built("1.0.0", "1.0.2")
    for store, pruning in at_each_write_of(pruner(keys), new_store, "folder", lambda s: publish(s, out)):
        publish(store, built("1.0.1"))
        assert pruning.resume() == "done"
        assert store.offered() == {NEW, OTHER}


@pytest.mark.parametrize("kind", CONTESTED)
def test_an_overtaken_publish_loses_nothing(kind, new_store, publish, built, keys):
    for store, publisher in at_each_write(new_store, kind, built("1.0.1"), keys):
        publish(store, built("1.0.2"))
        assert OTHER in store.offered()
        assert publisher.resume() == "done"
        assert store.offered() == {NEW, OTHER}


@pytest.mark.parametrize("kind", CONTESTED)
def test_of_two_rivals_for_a_name_one_is_refused(kind, new_store, built, keys):
    ours, theirs = built("1.0.1"), built("1.0.1", text="other")
    winners = set()
    for store, publisher in at_each_write(new_store, kind, ours, keys):
        with rival(store, theirs, keys=keys) as second:
            outcomes = {theirs: second.outcome(), ours: publisher.resume()}
        (winner,) = (out for out, outcome in outcomes.items() if outcome == "done")
        assert any("raise `revision`" in outcome for outcome in outcomes.values())
        assert store.offered() == {NEW}
        assert store.get(f"demo/{NEW}") == (winner / "demo" / NEW).read_bytes()
        winners.add(winner)
    assert winners == {ours, theirs}


@pytest.mark.parametrize("kind", CONTESTED)
def test_racing_publishers_lose_nothing(store, built, keys):
    versions = ("1.0.0", "1.0.1", "1.0.2")
    with ExitStack() as stack:
        publishers = [stack.enter_context(rival(store, built(v), 1, keys=keys)) for v in versions]
        assert [publisher.outcome() for publisher in publishers] == ["waiting"] * 3
        for publisher in publishers:
            publisher.release()
        assert [publisher.outcome() for publisher in publishers] == ["done"] * 3
    assert store.offered() == {OLD, NEW, OTHER}


def test_the_matrix_is_never_empty_while_a_publish_is_unfinished(
    new_store, publish, built, keys, run, tmp_path
):
    write_recipe(tmp_path)
    (tmp_path / "sysext.yaml").write_text(f"keyring: {keys}/openpgp.gpg\nextensions: {{demo: 1.0.1}}\n")
    for store, publisher in at_each_write(new_store, "folder", built("1.0.1", note="first run"), keys):
        publisher.kill()
        jobs = json.loads(run("matrix", store.destination, "--arch", "x86-64").stdout)["include"]
        assert bool(jobs) == (store.offered() != {NEW})
        publish(store, built("1.0.1", note="second run"))
        run("verify", store.destination, "--keyring", store.keyring)


def test_a_slow_publisher_that_dies_after_a_stale_write_loses_nothing(new_store, publish, built, keys, run):
    store = new_store("folder")
    publish(store, built("1.0.0"))
    stale = {name: store.get(f"demo/{name}") for name in ("index.json", "SHA256SUMS", "SHA256SUMS.gpg")}
    for version in ("1.0.1", "1.0.2", "1.1.0", "1.2.0"):
        publish(store, built(version))
    everything = store.offered()
    for count in (1, 2, 3):
        for name in list(stale)[:count]:
            with open(f"{store.destination}/demo/{name}", "wb") as file:
                file.write(stale[name])
        run("republish", store.destination, "--keys", keys)
        assert store.offered() == everything == set(store.index())
