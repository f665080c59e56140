"""What each kind of host knows of programs, libraries, accounts and /etc."""

from collections import Counter
from pathlib import Path

import pytest

from sysextctl.base.arch import Arch
from sysextctl.builder.sources.libraries import HOST_LIBRARIES
from sysextctl.hosts.host import Accounts
from sysextctl.hosts.listing import load_listing
from sysextctl.hosts.profile import PROFILES, load_profile, profile_claims
from sysextctl.hosts.root_folder import load_root_folder
from sysextctl.image.paths import UNKNOWN, resolve
from tests.support.images import UNITS, elf, link, pack, program

each_profile = pytest.mark.parametrize("name", PROFILES)


@each_profile
@pytest.mark.parametrize("arch", Arch)
def test_the_claims_are_what_the_host_answers(name, arch):
    host, claims = load_profile(name, arch), profile_claims(name, arch)
    assert all("github.com/flatcar/" in claim.source for claim in claims)
    assert [key for key, count in Counter(claim[:2] for claim in claims).items() if count > 1] == []
    assert {claim.name for claim in claims if claim.kind == "user"} == host.accounts.users
    assert {claim.name for claim in claims if claim.kind == "group"} == host.accounts.groups
    assert {claim.name: claim.value for claim in claims if claim.kind == "release"} == host.release
    for kind, path, value, _ in claims:
        lookup = host.etc if path.startswith("/etc/") else host.lookup
        if kind == "absent":
            assert lookup(path.replace("*", "any")) is None
        elif kind == "link":
            assert lookup(path).target == value
        elif kind in ("file", "folder") and not value:
            assert resolve(lookup, path).entry.kind == kind.replace("folder", "directory")


@each_profile
def test_a_profile_knows_accounts_and_etc_in_part(name):
    host = load_profile(name, None)
    assert {"core", "systemd-timesync"} <= host.accounts.users
    assert "docker" in host.accounts.groups and not host.accounts.complete
    assert host.etc("/etc/nsswitch.conf").kind == "link"
    assert host.etc("/etc/other") is host.etc("/usr/bin/sh") is host.lookup("/etc/passwd") is UNKNOWN


def test_only_alpha_is_known_to_link_etc_services():
    assert [n for n in PROFILES if load_profile(n, None).etc("/etc/services") is not UNKNOWN] == [
        "flatcar-alpha"
    ]


@each_profile
def test_every_channel_has_the_libraries_that_bundling_leaves_to_it(name):
    assert all(
        load_profile(name, None).lookup(f"/usr/lib64/{library}").size == 0 for library in HOST_LIBRARIES
    )


def test_an_implied_program_or_library_may_be_used(judge):
    unit = "[Service]\nExecStart=/usr/bin/rsync\nExecStartPre=/sbin/mdadm"
    assert judge(pack("demo.raw", {UNITS + "a.service": unit, "usr/bin/a": elf("libz.so.1")})) == set()


@pytest.mark.parametrize(
    ("files", "verdict"),
    [
        ({"usr/bin/qemu-ga": program()}, "warning host-file"),
        ({"usr/bin/git/a": "a"}, "warning hides-host-path"),
        ({"usr/lib/udev/rules.d": link("/usr/bin")}, "warning hides-host-path"),
        ({"usr/bin/jq": program()}, "error host-file"),
        *(
            ({f"usr/{path}/a": "a"}, "error hides-host-path")
            for path in ("share/coreos", "lib/coreos", "lib64/flatcar", "lib64/coreos")
        ),
    ],
)
def test_covering_an_implied_path_is_only_a_warning(judge, files, verdict):
    assert judge(pack("demo.raw", files)) == {verdict}


def test_a_listing_gets_the_links_that_the_initrd_makes(judge, listing):
    assert "./bin" not in listing.read_text()
    sound = {"usr/bin/a": elf("libc.so.6"), "usr/bin/b": program("#!/bin/sh\n")}
    assert judge(pack("demo.raw", sound), host=listing) == set()
    for folder in ("bin", "sbin"):
        mistyped = {UNITS + "a.service": f"[Service]\nExecStart=/{folder}/bsah"}
        assert judge(pack("demo.raw", mistyped), host=listing) == {"error unit-command"}


def test_a_listing_knows_etc_and_accounts_by_the_names_of_files(listing):
    assert load_listing(listing).accounts == Accounts()
    added = ["share/baselayout/passwd", "lib/sysusers.d/acct-group-clock.conf", "share/flatcar/etc/ntp.conf"]
    lines = "".join(f"-rw-r--r-- 1 root root 1 2026-08-01 10:00 ./usr/{path}\n" for path in added)
    listing.write_text(listing.read_text() + lines)
    host = load_listing(listing)
    assert "core" in host.accounts.users and not host.accounts.complete
    assert "clock" in host.accounts.groups - host.accounts.users
    assert resolve(host.etc, "/etc/ntp.conf").entry.path == "/etc/ntp.conf"
    assert host.etc("/etc/machine-id") is UNKNOWN


def test_a_root_folder_has_its_own_etc_and_accounts():
    def root(files):
        for path, text in files.items():
            Path("root", path).parent.mkdir(parents=True, exist_ok=True)
            Path("root", path).write_text(text)
        return load_root_folder(Path("root"))

    host = root(
        {"usr/lib/sysusers.d/a.conf": "# u no\nu made -\nu! guest 5:users\ng extra\n\nm made video\n"}
    )
    assert host.accounts == Accounts({"made", "guest"}, {"made", "extra", "video"}, complete=False)
    host = root({"etc/passwd": "root:x:0:0::/:\n", "usr/share/baselayout/group": "core:x:500:\r\n"})
    assert host.accounts == Accounts(
        {"made", "guest", "root"}, {"made", "extra", "video", "core"}, complete=True
    )
    assert (host.etc("/etc/passwd").kind, host.etc("/etc/ntp.conf")) == ("file", None)
    assert root({"usr/share/flatcar/etc/ntp.conf": ""}).etc("/etc/ntp.conf").path == "/etc/ntp.conf"
