"""A recall is a withdrawal that nodes act on, so nothing may undo it."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

import sysextctl
from sysextctl.publish.merge import united, with_bytes_of
from sysextctl.release.index import decode_index
from tests.publish.stores import file_of


def marks():
    images = json.loads(Path("store/demo/index.json").read_text())["images"]
    return [{key: image[key] for key in ("withdrawn", "recalled") if key in image} for image in images]


def withdraw(keys, **options):
    done = sysextctl.withdraw_images("store", ["demo@1.0.1"], keys=keys, **options)
    return [item.status for item in done.images]


@pytest.fixture
def out(built, keys):
    out = built("1.0.0", "1.0.1")
    sysextctl.publish_images(out, "store", keys=keys)
    return out


def test_a_withdrawn_image_can_be_recalled_and_stays_so(out, built, keys):
    assert withdraw(keys) == ["withdrawn"]
    assert withdraw(keys, recall=True, dry_run=True) == ["recalled"]
    assert marks() == [{"withdrawn": False}, {"withdrawn": True}]
    assert withdraw(keys, recall=True) == ["recalled"]
    assert withdraw(keys, recall=True) == withdraw(keys) == ["skipped"]
    sysextctl.publish_images([out, built("1.1.0")], "store", keys=keys)
    assert marks() == [{"withdrawn": False}, {"withdrawn": True, "recalled": True}, {"withdrawn": False}]


def test_the_command_withdraws_and_recalls_at_once(out, keys, run):
    assert "recalled" in run("withdraw", "store", "demo@1.0.1", "--recall", "--keys", keys).stdout
    assert marks()[1] == {"withdrawn": True, "recalled": True}
    assert f"{file_of('1.0.1')}\n" not in Path("store/demo/SHA256SUMS").read_text()


def test_a_recall_in_either_index_survives_a_merge(out, keys):
    withdraw(keys, recall=True)
    recalled = decode_index(Path("store/demo/index.json").read_bytes(), "")
    image = recalled.images[1]
    later = replace(recalled.with_images([replace(image, recalled=False)]), serial=recalled.serial + 1)
    assert united(recalled, later, "").images == united(later, recalled, "").images == recalled.images
    replaced = later.with_images([replace(image, recalled=False, sha256="0" * 64)])
    assert with_bytes_of(replaced, recalled).images[1].recalled
