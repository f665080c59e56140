"""Declares each rule's id, severity, reason and remedy. Waivers name the ids, so none may ever change."""

from sysextctl.builder.checks.findings import Rule, Severity
from sysextctl.hosts import requirements

RULES: dict[str, Rule] = {}


def declare(name: str, severity: Severity, reason: str, remedy: str) -> Rule:
    """Return a new rule, which a waiver can then name."""
    return RULES.setdefault(name, Rule(name, severity, reason, remedy))


RELEASE_FILE = declare(
    "release-file",
    "error",
    "an image without a readable extension-release file of its own name fails the merge of every extension",
    "ship usr/lib/extension-release.d/extension-release.NAME, and install the image as NAME.raw",
)
RELEASE_ID = declare(
    "release-id",
    "error",
    "systemd skips an image that is for another operating system, and still reports success",
    "set ID=_any, or the host's ID",
)
RELEASE_LEVEL = declare(
    "release-level",
    "error",
    "unless ID is _any, systemd skips an image whose SYSEXT_LEVEL, or else VERSION_ID, is not the host's",
    "set SYSEXT_LEVEL to the host's (1.0 on Flatcar), or set ID=_any",
)
RELEASE_ARCHITECTURE = declare(
    "release-architecture",
    "error",
    "systemd skips an image whose ARCHITECTURE is not its own name for the node's",
    "set ARCHITECTURE to x86-64, arm64 or _any, to match the nodes and the file's name",
)
RELEASE_SCOPE = declare(
    "release-scope",
    "error",
    "systemd skips an image whose scope leaves out the running system",
    "add `system` to SYSEXT_SCOPE, or remove the field",
)
OS_RELEASE = declare(
    "os-release",
    "error",
    "systemd refuses an image that would replace the host's identity",
    "leave usr/lib/os-release out",
)
OUTSIDE_USR = declare(
    "outside-usr",
    "error",
    "only usr/ and opt/ merge, so nodes never see anything else",
    "move it below /usr; or list it under `defaults` if it is in /etc, or `folders` if it is a folder",
)
OPT = declare(
    "opt",
    "error",
    "any entry under opt/ makes all of /opt read-only, with /opt/cni/bin and /opt/extensions",
    "ship it below /usr, and copy it to /opt from a unit",
)
HIDES_HOST_PATH = declare(
    "hides-host-path",
    "error",
    "a folder does not merge with a link or a file: one hides the other, and all that lies behind it",
    "install at the path that the host's link leads to, such as /usr/bin for /usr/sbin",
)
HOST_FILE = declare(
    "host-file",
    "error",
    "the image's file silently takes the place of the host's, also after OS updates",
    "rename it, or list it under `overrides` in the recipe",
)
OVERLAY_MARKER = declare(
    "overlay-marker",
    "error",
    "overlayfs obeys it, and hides files of the host and of other extensions",
    "pack a plain folder, not an overlay's upper layer, and drop overlay xattrs",
)
SETUID = declare(
    "setuid",
    "error",
    "every user of the node can run it with its owner's rights",
    'give it the mode "0755", or waive the rule with the reason',
)
WORLD_WRITABLE = declare(
    "world-writable",
    "error",
    "anyone can change it where the merge is mutable, or once it is copied out",
    'give it the mode "0644" or "0755"',
)
FOLDER_MODE = declare(
    "folder-mode",
    "error",
    "a merged folder takes the image's mode, which locks other users out of the host's files in it",
    'give it the mode "0755"',
)
OWNER = declare(
    "owner",
    "warning",
    "the builder's user id belongs to someone else on a node",
    "pack with `mksquashfs -all-root`",
)
SPECIAL_FILE = declare(
    "special-file",
    "warning",
    "devices, FIFOs and sockets have no use in a read-only /usr",
    "leave it out, or create it at boot with tmpfiles.d",
)
DANGLING_LINK = declare(
    "dangling-link",
    "error",
    "/usr is read-only, so nothing can create the target later",
    "ship the target, correct the link, or name the extension that has it under `requires`",
)
ELF_DAMAGED = declare(
    "elf-damaged",
    "error",
    "the kernel or the loader refuses the file",
    "check the source's URL and digest",
)
ELF_MACHINE = declare(
    "elf-machine",
    "error",
    "the node's CPU cannot run it",
    "use ${{goarch}} or ${{uname}} in the source's URL, give it `arch:` entries, or exclude the file",
)
ELF_INTERPRETER = declare(
    "elf-interpreter",
    "error",
    'without its loader a program fails with "No such file or directory"',
    "use a static build, or one for glibc",
)
ELF_LIBRARY = declare(
    "elf-library",
    "error",
    "a program does not start unless the loader finds every library that it needs",
    "use a static build, or ship the library in /usr/lib64 or on the program's RUNPATH",
)
ELF_SYMBOL_VERSION = declare(
    "elf-symbol-version",
    "error",
    "a program does not start with an older library than it was linked against",
    "use a static build, or one made on an older distribution",
)
SCRIPT_INTERPRETER = declare(
    "script-interpreter",
    "error",
    "a script does not start without the program on its #! line",
    "name an interpreter that the node has, or ship it; save the script with LF line endings",
)
UNIT_COMMAND = declare(
    "unit-command",
    "error",
    "the unit fails with status 203/EXEC",
    'name the path that the program is installed at, and give it the mode "0755"',
)
UNIT_INVALID = declare(
    "unit-invalid",
    "error",
    "systemd refuses to load or start the unit",
    "correct the unit; `systemd-analyze verify` explains more",
)
UNIT_DEPENDENCY = declare(
    "unit-dependency",
    "error",
    "a unit cannot start without the units and files that it depends on",
    "correct the name, ship what is missing, or name the extension that has it under `requires`",
)
UNIT_NOT_STARTED = declare(
    "unit-not-started",
    "warning",
    "the merge comes after systemd has planned the boot, so [Install] and .wants/ links start nothing",
    "list it under `start` in the recipe, which writes Upholds= and EXTENSION_RELOAD_MANAGER=1",
)
UNIT_RESTART_LOOP = declare(
    "unit-restart-loop",
    "warning",
    "systemd starts an upheld unit again whenever it is inactive",
    "add RemainAfterExit=yes",
)
BOOT_SETTINGS = declare(
    "boot-settings",
    "warning",
    "the service that reads it runs before the merge on Stable and LTS, and before any image that is fetched",
    "build the image with sysextctl, which adds a unit that applies it; or put the file in the node's /etc",
)
PATH_CONFLICT = declare(
    "path-conflict",
    "error",
    "where two extensions write one path, the one with the greater name silently wins",
    "rename the file in one of them, or give them to different pools",
)
BUILTIN_CONFLICT = declare(
    "builtin-conflict",
    "warning",
    "an extension that the host enables by default may win over the image's files",
    "list it under `replaces` in the recipe, or link /etc/extensions/NAME.raw to /dev/null on the node",
)
REQUIRES = declare(
    requirements.RULE,
    "error",
    "the extension does not work without the ones that its recipe requires",
    "add the required extension, in a version that fits",
)
REPLACES = declare(
    "replaces",
    "error",
    "an extension and the one that it replaces cannot share a node",
    "keep one of them",
)
CONTAINERD_SUPPORT = declare(
    "containerd-support",
    "warning",
    "containerd's maintainers do not test this pair",
    "use a containerd extension in one of the recommended versions",
)
EMPTY_IMAGE = declare(
    "empty-image",
    "warning",
    "the image gives a node nothing",
    "give the recipe `sources`, or a `files/` folder, and check each `when`",
)
STRAY_FILE = declare(
    "stray-file",
    "warning",
    "it is probably shipped by mistake",
    "remove it from the recipe's folder",
)
ASSEMBLY = declare(
    "assembly",
    "warning",
    "the image differs from what its sources hold",
    "say in the recipe what is meant",
)
SBOM_GAP = declare(
    "sbom-gap",
    "warning",
    "a scan of the image is incomplete, and does not say so",
    "correct `license` or `purl` in the recipe",
)
MERGED_CONFIG = declare(
    "merged-config",
    "error",
    "Ignition reads a merged config like any other, and lets it override the rest without a word",
    "correct the merged config, or list it as a snippet of its own",
)
UNVERIFIED_DOWNLOAD = declare(
    "unverified-download",
    "warning",
    "whoever answers for that address decides what the node gets",
    "add `verification.hash`",
)
NODE_SETTINGS = declare(
    "node-settings",
    "warning",
    "the settings under `node:` do not fit each other, or the node's extensions",
    "correct it where the finding says, in the project file or a snippet",
)
