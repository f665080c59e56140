"""Tells whether systemd can read the value of a unit's key.

Only what systemd certainly rejects is a fault. A kind of value that is not listed here always passes.
"""

import re
from collections.abc import Callable

from sysextctl.image.systemd.lines import (
    SYSTEM_SPECIFIERS,
    LineError,
    columns,
    is_account_id,
    is_file_mode,
    is_time_span,
    unknown_specifier,
)
from sysextctl.image.systemd.unit_keys import UNIT_TYPES
from sysextctl.image.unit_files import FALSE, TRUE

COMMAND = "PATH [ARGUMENT [...]]"

_SPECIFIERS = SYSTEM_SPECIFIERS + "cCdDEfgGhiIjJLnNpPrRsStuUyY"
_EXPANDED = (
    COMMAND,
    "ENVIRON",
    "FILE",
    "PATH",
    "PATH [...]",
    "UNIT",
    "UNIT [...]",
    "Description",
    "User",
    "Group",
)
_BOOLEAN = "yes no"  # among choices, these stand for all their spellings
_JOB_MODES = (
    "fail lenient replace replace-irreversibly isolate flush ignore-dependencies ignore-requirements "
    "triggering restart-dependencies"
)
# By key, or else by kind. WORD@RELEASE is a word that this release added.
_CHOICES = {
    "BOOLEAN": _BOOLEAN,
    "SERVICETYPE": "simple exec forking oneshot dbus notify notify-reload@253 idle",
    "SERVICERESTART": "always on-success on-failure on-abnormal on-watchdog on-abort no",
    "SERVICERESTARTMODE": "normal direct debug@257",
    "SERVICEEXITTYPE": "main cgroup",
    "TIMEOUTMODE": "terminate abort kill",
    "ACCESS": "none main exec all",
    "KILLMODE": "control-group mixed process none",
    "POLICY": "auto closed strict",
    "ACTION": (
        "none exit exit-force reboot reboot-force reboot-immediate poweroff poweroff-force "
        "poweroff-immediate soft-reboot@254 soft-reboot-force@254 kexec@255 kexec-force@255 halt@255 "
        "halt-force@255 halt-immediate@255"
    ),
    "OnFailureJobMode": _JOB_MODES,
    "OnSuccessJobMode": _JOB_MODES,
    "CollectMode": "inactive inactive-or-failed",
    "OOMPolicy": "continue stop kill",
    "KeyringMode": "inherit private shared",
    "ProtectProc": "default noaccess invisible ptraceable",
    "ProcSubset": "all pid",
    "ProtectSystem": f"{_BOOLEAN} full strict",
    "ProtectHome": f"{_BOOLEAN} read-only tmpfs",
    "ProtectControlGroups": f"{_BOOLEAN} private@257 strict@257",
    "PrivateTmp": f"{_BOOLEAN} disconnected@257 connected@257",
    "PrivateUsers": f"{_BOOLEAN} self@257 identity@257 full@258 managed@260",
    "PrivateMounts": _BOOLEAN,
    "RuntimeDirectoryPreserve": f"{_BOOLEAN} restart",
}

_NUMBER = r"\+?(?:0[xX][0-9a-fA-F]+|0[bo][0-7]+|[0-9]+)"
_PERCENT = r"[0-9]+(?:\.[0-9]+)?[%\u2030\u2031]"
_BYTES = r"(?:\s*+\+?[0-9]++(?:\.[0-9]*+)?+\s*+[EPTGMKB]?+)++"
_UNIT_NAME = rf"[\w:.\\@%-]+\.(?:{'|'.join(UNIT_TYPES)})|.*%.*"
_CALENDAR_WORD = (
    r"(minute|hour|dai|week|month|quarter|year|ann?ual|(bi|semi)-?annual)ly"
    r"|((mon|tue|wed|thu|fri|sat|sun)([a-z]*day)?([,-]|\.\.|\Z))+"
)

Form = tuple[Callable[[str], object], str]
"""A test, and what a value that passes it is."""


def _matches(pattern: str) -> Callable[[str], object]:
    return lambda value: re.fullmatch(pattern, value)


def _between(low: int, high: int) -> Form:
    def fits(value: str) -> object:
        if re.fullmatch(r"[+-]?[1-9][0-9]{0,19}|0", value):
            return low <= int(value) <= high
        return re.fullmatch(r"[+-]?0\w+", value)  # octal or hexadecimal

    return fits, f"a number from {low} to {high}"


def _is_path(value: str) -> bool:
    return value.startswith(("/", "%")) and ".." not in value.split("/")


def _is_account(value: str) -> bool:
    return is_account_id(value) or not re.fullmatch(r".*[:/].*|-?[0-9]+|\.\.?", value)


def _may_be_calendar(value: str) -> bool:
    """Return False for a crontab's five fields, and for a first word that is no weekday and no shorthand."""
    first, *others = value.lower().split() or [value]
    return len(others) < 4 and (not first[0].isalpha() or re.fullmatch(_CALENDAR_WORD, first) is not None)


_TIME: Form = (is_time_span, "a time, such as 30s or 5min")
_MEMORY: Form = (_matches(f"infinity|{_PERCENT}|{_BYTES}"), "a size such as 512M, a percentage or infinity")
_COUNT_LIMIT: Form = (
    _matches(rf"(?:infinity|{_NUMBER})(?::+\s*(?:infinity|{_NUMBER}))?:*"),
    "a number or infinity, or two of them as SOFT:HARD",
)
_SIZE_LIMIT: Form = (
    _matches(rf"(?:infinity|{_BYTES})(?::+(?:infinity|{_BYTES}))?:*"),
    "a size such as 64M or infinity, or two of them as SOFT:HARD",
)
_ACCOUNT: Form = (_is_account, "the name or the number of one account")
_UNIT: Form = (_matches(_UNIT_NAME), "the name of a unit with its type, such as a.service")
# By key, or else by kind.
_FORMS: dict[str, Form] = {
    **dict.fromkeys(("SECONDS", "TimeoutSec", "TimeoutStopSec", "TimeoutAbortSec", "TimeoutIdleSec"), _TIME),
    **dict.fromkeys(("JobTimeoutSec", "JobRunningTimeoutSec", "OnActiveSec", "OnBootSec"), _TIME),
    **dict.fromkeys(("OnStartupSec", "OnUnitActiveSec", "OnUnitInactiveSec"), _TIME),
    **dict.fromkeys(
        ("MemoryMin", "MemoryLow", "MemoryHigh", "MemoryMax", "MemorySwapMax", "MemoryLimit"), _MEMORY
    ),
    **dict.fromkeys(
        ("LimitNOFILE", "LimitNPROC", "LimitLOCKS", "LimitSIGPENDING", "LimitRTPRIO"), _COUNT_LIMIT
    ),
    **dict.fromkeys(
        ("LimitCORE", "LimitMEMLOCK", "LimitSTACK", "LimitAS", "LimitDATA", "LimitFSIZE"), _SIZE_LIMIT
    ),
    **dict.fromkeys(("User", "Group", "SocketUser", "SocketGroup"), _ACCOUNT),
    **dict.fromkeys(("UNIT", "SERVICE", "SLICE"), _UNIT),
    "OnCalendar": (_may_be_calendar, "a calendar event, such as daily or Mon *-*-* 04:00"),
    "UNSIGNED": _between(0, 2**32 - 1),
    "NICE": _between(-20, 19),
    "OOMSCOREADJUST": _between(-1000, 1000),
    "IOPRIORITY": _between(0, 7),
    "WEIGHT": _between(1, 10000),
    "CPUWEIGHT": (
        lambda value: value == "idle" or _between(1, 10000)[0](value),
        "a number from 1 to 10000, or idle",
    ),
    "MODE": (is_file_mode, "an octal mode"),
    "SIGNAL": (_matches(rf"{_NUMBER}|[A-Z][A-Z0-9]*([+-][0-9]+)?"), "a signal, such as SIGTERM"),
    "PATH": (_is_path, "an absolute path"),
    "ExecSearchPath": (
        lambda value: all(map(_is_path, filter(None, value.split(":")))),
        "a list of absolute paths",
    ),
    "FILE": (lambda value: _is_path(value.removeprefix("-")), "an absolute path"),
    "WorkingDirectory": (
        lambda value: value.lstrip("-") == "~" or _is_path(value.removeprefix("-")),
        "an absolute path or ~",
    ),
    "CPUQuota": (_matches(_PERCENT), "a percentage"),
    "TasksMax": (_matches(f"infinity|{_PERCENT}|{_NUMBER}"), "a number, a percentage or infinity"),
    "INPUT": (
        _matches(r"null|tty(-force|-fail)?|socket|data|(fd|file)(:.*)?"),
        "null, tty, socket, data or file:PATH",
    ),
    "OUTPUT": (
        _matches(
            r"inherit|null|tty|socket|(journal|kmsg|syslog)(\+console)?|fd(:.*)?|(file|append|truncate)(:[/%].*)?"
        ),
        "journal, journal+console, null, inherit, file:PATH, append:PATH or the like",
    ),
}
# For the words of a list, by key or else by kind.
_WORD_FORMS: dict[str, Form] = {
    **dict.fromkeys(("UNIT [...]", "SOCKETS", "WantedBy", "RequiredBy", "UpheldBy", "Also", "Alias"), _UNIT),
    "PATH [...]": (lambda word: _is_path(word.lstrip("-+")), "an absolute path"),
    "ENVIRON": (
        _matches(r"(?s)[A-Za-z_%][A-Za-z0-9_%]*=.*|%.*"),
        'an assignment; quote one with spaces as "NAME=a b"',
    ),
    "BOUNDINGSET": (_matches(r"(?i)~?(cap_[a-z_]+|[0-9]\w*|)"), "a capability, such as CAP_NET_ADMIN"),
    **dict.fromkeys(
        ("RuntimeDirectory", "StateDirectory", "CacheDirectory", "LogsDirectory", "ConfigurationDirectory"),
        (lambda word: not word.startswith("/"), "a relative path"),
    ),
}
# An empty value resets most keys, but for these kinds it is a fault.
_NEVER_EMPTY = ("BOOLEAN", "SERVICETYPE", "SERVICERESTART", "UNSIGNED", "MODE", "SIGNAL")


def value_fault(key: str, kind: str, value: str, release: int) -> str:
    """Return why this release of systemd rejects a value, or an empty string. `kind` is the key's."""
    if not value and kind not in _NEVER_EMPTY:
        return ""
    if (kind in _EXPANDED or key in _EXPANDED) and (specifier := unknown_specifier(value, _SPECIFIERS)):
        return f"{specifier} is no specifier; write %% for a percent sign"
    if choices := _CHOICES.get(key) or _CHOICES.get(kind):
        return _choice_fault(value, choices, release)
    if form := _FORMS.get(key) or _FORMS.get(kind):
        return "" if form[0](value) else f"'{value}' is not {form[1]}"
    if form := _WORD_FORMS.get(key) or _WORD_FORMS.get(kind):
        try:
            words, _ = columns(value, len(value), c_escapes=kind == "ENVIRON")
        except LineError as error:
            return f"it {error}"
        return next((f"'{word}' is not {form[1]}" for word in words if not form[0](word)), "")
    return ""


def _choice_fault(value: str, choices: str, release: int) -> str:
    added = {word: int(since or 0) for word, _, since in (each.partition("@") for each in choices.split())}
    if "yes" in added and value.lower() in TRUE + FALSE:
        return ""
    if value not in added:
        *others, last = (word for word, since in added.items() if since <= release)
        return f"'{value}' is not {', '.join(others)} or {last}"
    if added[value] > release:
        return f"'{value}' needs systemd {added[value]}, and the host has {release}"
    return ""
