"""Write the table of unit keys from what Debian's builds of systemd say that they read.

    python -m scripts.unit_keys

Each build is asked with `systemd --dump-configuration-items`. Between two builds, the newest manual says
which release added a key.
"""

import gzip
import json
import platform
import re
from collections import defaultdict
from pathlib import Path

from scripts.packages import ROOT, debian_package, host_architecture, run

TABLE = ROOT / "sysextctl/image/systemd/unit_keys.json"

_SYSTEMD = ("systemd", "libsystemd-shared", "libc6")
_LINKED = (
    *("libacl1", "libapparmor1", "libaudit1", "libblkid1", "libcap2", "libcap-ng0", "libcrypt1", "libmount1"),
    *("libpam0g", "libpcre2-8-0", "libseccomp2", "libselinux1", "libzstd1", "zlib1g"),
)
# The packages that each suite's systemd needs in order to start, oldest suite first.
SUITES = {
    "bookworm": (
        *_SYSTEMD,
        *_LINKED,
        *("libgcrypt20", "libgpg-error0", "libip4tc2", "libkmod2", "liblz4-1", "liblzma5", "libssl3"),
    ),
    "trixie": (*_SYSTEMD, *_LINKED, "libssl3t64"),
    "forky": _SYSTEMD,
}

Keys = dict[tuple[str, str], str]
"""For each key and section, systemd's name for the kind of value."""


def systemd_command(suite: str, program: str, package: str = "systemd") -> list[str]:
    """Return the command that runs one of systemd's programs from a Debian suite, on its libraries."""
    architecture, multiarch = host_architecture(), f"{platform.machine()}-linux-gnu"
    roots = [debian_package(name, suite, architecture).root for name in SUITES[suite]]
    folders = [
        root / prefix / multiarch / private
        for root in roots
        for prefix in ("lib", "usr/lib")
        for private in ("", "systemd")
    ]
    folders = [folder for folder in folders if folder.is_dir()]
    loader = next(path for folder in folders for path in folder.glob("ld-linux-*"))
    root = debian_package(package, suite, architecture).root
    path = next(path for path in (root / "usr" / program, root / program) if path.is_file())
    return [str(loader), "--library-path", ":".join(map(str, folders)), str(path)]


def parse_dump(text: str) -> Keys:
    """Return the keys in the output of `systemd --dump-configuration-items`."""
    keys, section = {}, ""
    for line in text.splitlines():
        if line.startswith("["):
            section = line.strip("[]")
        elif line:
            key, _, kind = line.partition("=")
            keys[key, section] = kind
    return keys


def added_in(manual: Path) -> dict[str, int]:
    """Return, for each key of which the manual pages say so, the first release that had it."""
    added: dict[str, int] = {}
    for page in sorted(manual.glob("systemd.*.5.gz")):
        if page.is_symlink():
            continue
        text = gzip.decompress(page.read_bytes()).decode()
        for heading, body in re.findall(
            r"(?ms)^\.PP\n(\\fI[^\n]*)\n\.RS 4\n(.*?)(?=^\.RE\n\.(?:PP\n\\fI|S[HS]))", text
        ):
            for key in re.findall(r"\\fI(\w+)=", heading):
                release = int([0, *re.findall(r"Added in version (\d+)", body)][-1])
                added[key] = min(release, added.get(key, release))
    return added


def table(dumps: dict[int, Keys], added: dict[str, int]) -> dict[str, list[list[str | int]]]:
    """Return, for each key, rows of its sections, its kind, the release that added it and one that lacks it.

    A release of 0 stands for one before the oldest dump, or for none.
    """
    sections = defaultdict(list)
    for key, section in sorted({pair for keys in dumps.values() for pair in keys}):
        having = [release for release, keys in dumps.items() if (key, section) in keys]
        lacking = max((release for release in dumps if release < having[0]), default=0)
        # The manual has no dates for Assert keys, which come with their Condition.
        documented = added.get(key.replace("Assert", "Condition"), 0)
        since = lacking and (documented if lacking < documented <= having[0] else lacking + 1)
        gone = min((release for release in dumps if release > having[-1]), default=0)
        sections[key, dumps[having[-1]][key, section], since, gone].append(section)
    rows = defaultdict(list)
    for (key, kind, since, gone), names in sections.items():
        row: list[str | int] = [" ".join(names), kind, since, gone]
        rows[key].append(row)
    return rows


def main() -> None:
    dumps = {}
    for suite in SUITES:
        systemd = systemd_command(suite, "lib/systemd/systemd")
        dumps[int(run(*systemd, "--version").split()[1])] = parse_dump(
            run(*systemd, "--dump-configuration-items")
        )
    manual = debian_package("systemd", list(SUITES)[-1]).root / "usr/share/man/man5"
    rows = ",\n".join(
        f"{json.dumps(key)}: {json.dumps(row)}" for key, row in table(dumps, added_in(manual)).items()
    )
    TABLE.write_text(f'{{"releases": {list(dumps)}, "keys": {{\n{rows}\n}}}}\n')


if __name__ == "__main__":
    main()
