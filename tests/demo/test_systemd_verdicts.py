"""Our verdict on extension-release variants, against what the real systemd-sysext does with them."""

import platform
import re
from pathlib import Path

import pytest

import sysextctl
from scripts.packages import run
from tests.support.images import RELEASE, Member, link, pack

OURS = sysextctl.Arch.parse(platform.machine())
(OTHER,) = set(sysextctl.Arch) - {OURS}
FLATCAR = "ID=flatcar\nID_LIKE=coreos\nSYSEXT_LEVEL=1.0\nVERSION_ID=4593.2.5\n"
TEXTS = [
    *("ID=_any", "ID=_ANY", "id=_any", "", "ID=", "# ID=_any", "ID=flatcar", "SYSEXT_LEVEL=1.0"),
    *(f"ID={name}\nSYSEXT_LEVEL=1.0" for name in ("flatcar", "Flatcar", "fedora", "coreos")),
    *(f"ID=flatcar\nSYSEXT_LEVEL={level}" for level in ("1", "2.0", '"1.0"', "")),
    *(f"ID=flatcar\nVERSION_ID={version}" for version in ("4593.2.5", "4593.2.4")),
    "ID=flatcar\nSYSEXT_LEVEL=1.0\nVERSION_ID=1",
    "ID=flatcar\nSYSEXT_LEVEL=2.0\nVERSION_ID=4593.2.5",
    "ID=flatcar\nSYSEXT_LEVEL=\nVERSION_ID=4593.2.5",
    "ID=_any\nSYSEXT_LEVEL=9\nVERSION_ID=9",
    *(f"ID=_any\nARCHITECTURE={name}" for name in (OURS, OTHER, OURS.uname, "amd64", "_any", "", "s390x")),
    *(f"ID=_any\nSYSEXT_SCOPE={scope}" for scope in ("system", "initrd", '"initrd system"', "portable", "")),
    *("ID='_any'", 'ID="_"any', "ID=_'any'", r"ID=\_any", r'ID="\_any"', "ID=_a\\\nny", 'ID="_any'),
    *("  ID = _any  ", "ID=_any # why", 'ID="_any" ', "ID=_any\r\n", "\ufeffID=_any", "export ID=_any"),
    *("ID=x\nID=_any", "ID=_any\nID=x", "; why\nstray\nID=_any", 'A="\nID=_any\n"', "ID=_any\\ "),
    *(f"ID=_any\nA={character}".encode() for character in "\ufffd\ufffe\ufdd0\U0001ffff"),
    *(b"ID=_any\nA=\xe9", b"# \xe9\nID=_any", b"ID=_any\n\0", "ID=_any".encode("utf-16")),
]


def relaxed(strict):
    return Member("ID=_any", xattrs={"user.extension-release.strict": strict})


LAYOUTS = {
    "no release file": ("demo.raw", {}),
    "another name": ("demo.raw", {RELEASE + "other": "ID=_any"}),
    "version after a dash": ("demo-1.2.raw", {RELEASE + "demo": "ID=_any"}),
    "version after an underscore": ("demo_1.2.raw", {RELEASE + "demo": "ID=_any"}),
    "sysext suffix": ("demo.sysext.raw", {RELEASE + "demo": "ID=_any"}),
    "not strict": ("demo.raw", {RELEASE + "other": relaxed("0")}),
    "strict": ("demo.raw", {RELEASE + "other": relaxed("1")}),
    "two that are not strict": ("demo.raw", {RELEASE + "a": relaxed("0"), RELEASE + "b": relaxed("no")}),
    "behind a link": ("demo.raw", {RELEASE + "demo": link("/usr/real"), "usr/real": "ID=_any"}),
    "os-release": ("demo.raw", {RELEASE + "demo": "ID=_any", "usr/lib/os-release": "ID=x"}),
}
OTHER_HOSTS = [
    (host, text)
    for host in ("ID=flatcar", "ID=flatcar\nVERSION_ID=7", "ID=flatcar\nSYSEXT_LEVEL=1.0")
    for text in ("ID=flatcar", "ID=flatcar\nSYSEXT_LEVEL=2.0", "ID=flatcar\nSYSEXT_LEVEL=2.0\nVERSION_ID=7")
]


@pytest.fixture
def agree(tool, namespace):
    systemd = re.match(r"systemd (\d+)", run(tool("systemd-sysext"), "--version"))[1]

    def compare(file, files, os_release=FLATCAR):
        Path("host/usr/lib/systemd").mkdir(parents=True)
        Path(f"host/usr/lib/systemd/libsystemd-shared-{systemd}.so").touch()
        Path("host/usr/lib/os-release").write_text(os_release)
        Path("root").mkdir()
        image = pack(file, files | {"usr/marker": ""}, release=None)
        real = run(*namespace, Path(__file__).with_name("verdict.sh"), "host", Path.cwd() / "root", image)
        report = sysextctl.check([image], sysextctl.Settings(architectures=[OURS]), host="host")
        if report.ok and any(finding.severity == "not-checked" for finding in report.images[0].findings):
            assert systemd in ("255", "256", "257")  # whose patch releases differ
        else:
            assert real.strip() == ("merged" if report.ok else "refused"), report

    return compare


@pytest.mark.parametrize("text", TEXTS, ids=ascii)
def test_fields(agree, text):
    agree("demo.raw", {RELEASE + "demo": text})


@pytest.mark.parametrize("name", LAYOUTS)
def test_names(agree, name):
    agree(*LAYOUTS[name])


@pytest.mark.parametrize(("host", "text"), OTHER_HOSTS, ids=ascii)
def test_hosts_without_a_level_or_a_version(agree, host, text):
    agree("demo.raw", {RELEASE + "demo": text}, host)
