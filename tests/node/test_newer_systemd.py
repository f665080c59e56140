"""What a config holds for the systemd that a node may update into."""

import os
import re
import shlex
import subprocess

from sysextctl.node.parts import trust
from tests.node.rig import units


def test_updates_stay_with_our_own_unit_and_wait_for_a_reboot(rig):
    rig.project({"updates": "patch"})
    rendered = units(rig.ignition())
    stock = rendered["systemd-sysupdate-update.service"]
    assert set(stock) == {"name", "dropins"}  # neither enabled nor replaced, since older releases lack it
    assert [dropin["contents"] for dropin in stock["dropins"]] == [
        "[Service]\nExecStart=\nExecStart=/usr/lib/systemd/systemd-sysupdate update\n"
        "InaccessiblePaths=-/run/systemd/sysupdate/notify\n"
    ]


def test_without_updates_the_stock_service_is_left_alone(rig):
    assert units(rig.ignition()) == {}


def test_signed_only_removes_flatcars_images_only_where_they_are_unsigned(tmp_path):
    folder = tmp_path / "extensions"
    folder.mkdir()
    for name in ("docker-flatcar", "oem-azure", "mine"):
        (folder / f"{name}.raw").write_bytes(b"hsqs" + bytes(9000))
    (folder / "oem-qemu.raw").write_bytes(bytes(512) + b"EFI PART" + bytes(9000))
    (folder / "oem-gone.raw").symlink_to("nowhere")
    (folder / "containerd-flatcar.raw").symlink_to("/dev/null")
    command = re.search("ExecStartPre=(.*)", trust._POLICY)[1]
    assert not re.search(r"\$\{|\$\$|%", command)
    subprocess.run(shlex.split(command.replace("/etc/extensions", str(folder))), check=True, timeout=30)
    assert sorted(os.listdir(folder)) == ["containerd-flatcar.raw", "mine.raw", "oem-qemu.raw"]
