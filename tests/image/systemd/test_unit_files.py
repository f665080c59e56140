"""Units are put together from their files as systemd does it."""

import io
import re

from sysextctl.image.tree import Entry, Tree
from sysextctl.image.unit_files import merged_unit, units_touched
from tests.support.real_systemd import Systemd

ETC, USR = "/etc/systemd/system", "/usr/lib/systemd/system"


def file(path, text):
    return Entry(path=path, size=len(text), opener=lambda: io.BytesIO(text.encode()))


def units(*entries):
    tree = Tree(entries)

    def children(folder):
        return [path.rpartition("/")[2] for path in tree if path.rpartition("/")[0] == folder]

    return {name: merged_unit(tree.get, children, name) for name in units_touched(tree)}


def test_files_apply_in_the_order_in_which_systemd_reads_them(tool, tmp_path):
    paths = [
        *(f"{folder}/a-b@.service" for folder in (ETC, USR)),
        *(f"{USR}/a-b@x.service.d/{name}.conf" for name in "1347"),
        *(f"{USR}/a-b@.service.d/{name}.conf" for name in "25"),
        *(f"{USR}/a-.service.d/{name}.conf" for name in "056"),
        f"{USR}/a-b@x.service.d/8.txt",
        f"{ETC}/a-b@.service.d/3.conf",
        *(f"{ETC}/service.d/{name}.conf" for name in "49"),
    ]
    for path in paths:
        (tmp_path / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path[1:]).write_text("[Service]\nUnknown=1\n")
    search = {"SYSTEMD_UNIT_PATH": f"{tmp_path}{ETC}:{tmp_path}{USR}"}
    said = Systemd("local", tool).run("systemd-analyze", "verify", "a-b@x.service", env=search)
    ours = units(*(file(path, "[Service]\n") for path in paths))["a-b@x.service"]
    assert [entry.path for entry in ours.files] == re.findall(rf"{tmp_path}(\S+):2:", said)
    assert len(ours.files) == 10 and ours.is_whole and not ours.path


def test_a_unit_may_be_masked_or_known_by_name_only():
    found = units(
        *(file(f"{USR}/{name}.service", "[Service]\nUser=a\n") for name in ("linked", "emptied")),
        Entry(path=f"{ETC}/linked.service", kind="link", target="/dev/null"),
        file(f"{ETC}/emptied.service", ""),
        Entry(path=f"{USR}/listed.service"),
        file(f"{ETC}/foreign.service.d/a.conf", "[Service]\nUser=a\n"),
    )
    assert {name: (unit.masked, bool(unit.path), unit.is_whole) for name, unit in found.items()} == {
        "linked.service": (True, False, False),
        "emptied.service": (True, False, False),
        "listed.service": (False, False, False),
        "foreign.service": (False, False, False),
    }


def test_a_unit_names_the_accounts_that_must_exist():
    def named(name, text):
        return [account[:2] for account in units(file(f"{USR}/{name}", text))[name].accounts()]

    text = "[Service]\nUser=old\nUser=a\nGroup=b\nSupplementaryGroups=c 7 %i\n"
    assert named("a.service", text) == [("user", "a"), ("group", "b"), ("group", "c")]
    assert named("a.service", text + "DynamicUser=yes\n") == [("group", "c")]
    assert named("a.socket", "[Socket]\nSocketUser=0\nSocketGroup=d\n") == [("group", "d")]
