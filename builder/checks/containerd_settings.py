"""Tells what a release of containerd makes of its configuration files."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any, Literal, NamedTuple

from sysextctl.builder.checks.containerd_keys import (
    ANY_NAME,
    CRI,
    IMAGES,
    NEWEST,
    OLDEST,
    RUNC_OPTIONS,
    RUNTIME,
    TOP,
    Keys,
    plugin_keys,
)
from sysextctl.hosts.host import Numbers

Table = dict[str, Any]
KeyPath = tuple[str, ...]
Effect = Literal["stops containerd", "stops CRI", "is not read"]

NEWEST_VERSION = 4
HOSTS_FOLDERS = "/etc/containerd/certs.d:/etc/docker/certs.d"  # the default from 2.2 on

_TYPE_NAMES = {bool: "true or false", int: "a whole number", str: "text", list: "a list", dict: "a table"}
_DURATIONS = ("stream_idle_timeout", "image_pull_progress_timeout", "drain_exec_sync_io_timeout")
_DURATION = r"|[+-]?(0|(([0-9]++\.?+[0-9]*+|\.[0-9]++)(ns|[u\u00b5\u03bc]s|ms|s|m|h))++)"
_LINUX_V1 = "io.containerd.runtime.v1.linux"
_RUNC = "io.containerd.runc.v2"


class Fault(NamedTuple):
    """Holds one setting that does not do what it says."""

    effect: Effect
    file: str
    key: KeyPath
    cause: str

    def __str__(self) -> str:
        key = ".".join(part if re.fullmatch(r"[\w-]+", part) else f'"{part}"' for part in self.key)
        return f"{key} {self.effect}: {self.cause}"


class Setting(NamedTuple):
    """Holds a value of the CRI plugins, and where it was written."""

    value: Any
    file: str
    key: KeyPath


class Settings:
    """Holds what a release reads from a config and its imports, given in order, and the faults in them.

    `cri` has each value of the CRI plugins by its path below the plugin's name.
    """

    def __init__(self, files: Mapping[str, Table], release: Numbers) -> None:
        self.release, self.faults = release, list[Fault]()
        self.cri: dict[KeyPath, Setting] = {}
        self.disabled_in = ""  # the file that switches CRI off
        files = {file: self._respelt(table, TOP) for file, table in files.items()}
        versions = [_version(table) for table in files.values()]
        main_version = versions[0] or NEWEST_VERSION
        for file, table in files.items():
            self.faults += _key_faults(file, (), table, TOP)
            own = _version(table) or 1
            # containerd 1 merges the files first, and goes by the last version that one states.
            version = [1, *filter(None, versions)][-1] if release < (2,) else own
            if own > (newest := 2 if release < (2,) else 3 if release < (2, 3) else NEWEST_VERSION):
                self._fault("stops containerd", file, ("version",), f"it reads no version after {newest}")
            elif release >= (2, 3) and own > main_version:
                self._fault("stops containerd", file, ("version",), "it is later than the main file's")
            else:
                self._read_plugins(file, table, version)
        if not self.disabled_in:
            for key, cause in (*self._runtime_faults(), *self._other_faults()):
                setting = self.cri[key]
                self._fault("stops CRI", setting.file, setting.key, cause)
            self._check_runc_options()

    def value(self, *key: str, default: Any = "") -> Any:
        """Return a value of the CRI plugins."""
        return self.cri[key].value if key in self.cri else default

    def hosts_folders(self) -> list[str]:
        """Return the folders in which CRI looks for a registry's hosts.toml."""
        has_default = self.release >= (2, 2) and not self.value("registry", "mirrors")
        folders = self.value("registry", "config_path") or (HOSTS_FOLDERS if has_default else "")
        return [folder.rstrip("/") for folder in str(folders).split(":") if folder]

    def _fault(self, effect: Effect, file: str, key: KeyPath, cause: str) -> None:
        self.faults.append(Fault(effect, file, key, cause))

    def _respelt(self, table: Table, keys: Keys) -> Table:
        """Return a table in which each key has its own letter case, if this release forgives another."""
        fold = str.lower if self.release >= (2,) else str
        forms = {
            fold(form): key for key in keys for form in (key.lower(), key.upper(), key[0].lower() + key[1:])
        }
        respelt = {}
        for written, value in table.items():
            within = _expected(keys, name := forms.get(fold(written), written))
            respelt[name] = value
            if isinstance(value, dict) and isinstance(within, dict):
                respelt[name] = self._respelt(value, within)
        return respelt

    def _read_plugins(self, file: str, table: Table, version: int) -> None:
        disabled = table.get("disabled_plugins")
        for name in map(str, disabled if isinstance(disabled, list) else ()):
            if version > 1 and "." not in name:
                cause = f"from version 2 on, '{name}' must be a full name, like {CRI}"
                self._fault("stops containerd", file, ("disabled_plugins",), cause)
            elif self._full_name(name, version) in (CRI, RUNTIME, IMAGES):
                self.disabled_in = file
        plugins = table.get("plugins")
        for name, values in plugins.items() if isinstance(plugins, dict) else ():
            if isinstance(values, dict):
                self._read_plugin(file, name, values, version)

    def _full_name(self, name: str, version: int) -> str:
        if version > 1 or (self.release >= (2,) and "." in name):
            return name
        return CRI if name == "cri" else ""

    def _read_plugin(self, file: str, name: str, values: Table, version: int) -> None:
        key, known = ("plugins", name), plugin_keys(self.release, version)
        if version == 1 and (2,) <= self.release < (2, 3) and self._full_name(name, version) == CRI:
            # These releases bring such a file up to date, but leave CRI's keys in their old place.
            known = plugin_keys(self.release, 3)
            for old in sorted(values.keys() - known[CRI].keys()):
                self._fault("is not read", file, (*key, old), f'it needs `version = 2`, and the name "{CRI}"')
            values = {each: value for each, value in values.items() if each in known[CRI]}
        if keys := known.get(self._full_name(name, version)):
            homes: dict[str, KeyPath] = {}
            if self.release < (2,) or version > 2 or name != CRI:  # keys are moved by their exact names
                values = self._respelt(values, keys)
            if self.release < (2,):
                self._drop_earlier(file, key, values)
                keys, homes = _with_embedded(keys, values)
            self.faults += _key_faults(file, key, values, keys, self._moved(keys))
            for path, value in _known_values((), values, keys):
                self.cri[(*homes.get(path[0], ()), *path)] = Setting(value, file, (*key, *path))
        else:
            self._check_name(file, name, version)

    def _check_name(self, file: str, name: str, version: int) -> None:
        """Note a fault if a plugin that is not CRI's has a name that cannot work, or nearly CRI's."""
        key, known = ("plugins", name), plugin_keys(self.release, version)
        if version > 1 and not re.fullmatch(r"io\.containerd\..+\..*", name):
            effect: Effect = "stops containerd" if self.release < (2,) else "is not read"
            self._fault(effect, file, key, f'a plugin has a full name in quotes, like "{CRI}"')
        elif version == 1 and self.release < (2,) and "." in name:
            self._fault("is not read", file, key, "a full name needs `version = 2` at the top of the file")
        elif get_close_matches(name, (CRI, RUNTIME, IMAGES), n=1, cutoff=0.8) and "cr" in name[14:]:
            self._fault("is not read", file, key, f"CRI's settings are under {' and '.join(known)}")

    def _drop_earlier(self, file: str, key: KeyPath, values: Table) -> None:
        repeated = {path for path, _ in _known_values((), values, plugin_keys(OLDEST, 2)[CRI])}
        lost = [s for path, s in self.cri.items() if path not in repeated and not isinstance(s.value, dict)]
        if lost:
            cause = f"the import {file} has [{key[1]}] too, and replaces the whole table"
            self._fault("is not read", file, lost[0].key, cause)
        self.cri.clear()

    def _moved(self, keys: Keys) -> Keys:
        """Return the keys that this plugin has in the other major release."""
        if "stream_server_port" not in keys:
            return {}
        return plugin_keys(NEWEST if self.release < (2,) else OLDEST, 2)[CRI]

    def _runtime_faults(self) -> Iterator[tuple[KeyPath, str]]:
        runtimes = {
            "runc",
            *(key[2] for key in self.cri if key[:2] == ("containerd", "runtimes") and key[2:]),
        }
        if self.release < (2,) and len(runtimes) > 1 and ("containerd", "runtimes", "runc") not in self.cri:
            runtimes.remove("runc")  # containerd 1 drops its own as soon as a file lists any
        choice = ("containerd", "default_runtime_name")
        default = self.value(*choice, default="runc")
        default_type = self.value("containerd", "default_runtime", "runtime_type")
        if not default_type and default not in runtimes:
            key: KeyPath = choice if choice in self.cri else ("containerd", "runtimes")
            yield key, f"the default runtime is '{default}', but containerd.runtimes has none of that name"
        default_type = default_type or self.value("containerd", "runtimes", default, "runtime_type")
        for key in (("systemd_cgroup",), ("containerd", "no_pivot")):
            if self.value(*key) and default_type != _LINUX_V1:
                option = "NoPivotRoot" if key[1:] else "SystemdCgroup"
                yield key, f"it is for a runtime that is no longer used; set {option} in runc's options"
        for name in sorted(runtimes):
            yield from self._faults_of_runtime(("containerd", "runtimes", name))

    def _faults_of_runtime(self, runtime: KeyPath) -> Iterator[tuple[KeyPath, str]]:
        for key, option in (("runtime_engine", "BinaryName"), ("runtime_root", "Root")):
            if self.value(*runtime, key) and self.value(*runtime, "runtime_type") != _LINUX_V1:
                yield (*runtime, key), f"it is for a runtime that is no longer used; set options.{option}"
        needed = "privileged_without_host_devices"
        if self.value(*runtime, f"{needed}_all_devices_allowed") and not self.value(*runtime, needed):
            yield (*runtime, f"{needed}_all_devices_allowed"), f"it needs {needed}"
        if self.value(*runtime, "io_type") not in ("", "fifo", "streaming"):
            yield (*runtime, "io_type"), "it must be fifo or streaming"

    def _other_faults(self) -> Iterator[tuple[KeyPath, str]]:
        if self.value("registry", "config_path"):
            cause = "it cannot be combined with registry.config_path; put it in a hosts.toml there"
            if self.value("registry", "mirrors"):
                yield ("registry", "mirrors"), cause
            for key in self.cri:
                if key[:2] == ("registry", "configs") and key[3:] == ("tls",):
                    yield key, cause
        for name in _DURATIONS:
            if not re.fullmatch(_DURATION, self.value(name)):
                yield (name,), "it must be a length of time with its unit, like 30s"
        both = self.value("cni", "bin_dir") and self.value("cni", "bin_dirs") not in (
            "",
            [],
            ["/opt/cni/bin"],
        )
        if both and self.cri["cni", "bin_dir"].key[1] == RUNTIME:
            yield ("cni", "bin_dir"), "it cannot be combined with bin_dirs"

    def _check_runc_options(self) -> None:
        for path, (options, file, key) in self.cri.items():
            if path[:2] == ("containerd", "runtimes") and path[3:] == ("options",):
                kind = self.value(*path[:3], "runtime_type", default=_RUNC if path[2] == "runc" else "")
                if kind == _RUNC:
                    faults = _key_faults(file, key, self._respelt(options, RUNC_OPTIONS), RUNC_OPTIONS)
                    self.faults += (fault._replace(effect="is not read") for fault in faults)


def _version(table: Table) -> int:
    version = table.get("version")
    return version if type(version) is int else 0


def _with_embedded(keys: Keys, values: Table) -> tuple[Keys, dict[str, KeyPath]]:
    """Add the keys that containerd 1 takes from CRI's own table where theirs is absent, and name theirs."""
    homes: dict[str, KeyPath] = {}
    for table in ("containerd", "cni"):
        if table not in values and isinstance(embedded := keys[table], dict):
            keys, homes = keys | embedded, homes | dict.fromkeys(embedded, (table,))
    return keys, homes


def _expected(keys: Keys, name: str) -> "type | Keys | None":
    return keys.get(name, keys.get(ANY_NAME))


def _fits(value: Any, expected: "type | Keys") -> bool:
    return expected is object or type(value) is (dict if isinstance(expected, dict) else expected)


def _key_faults(
    file: str, path: KeyPath, table: Table, keys: Keys, moved: Keys | None = None
) -> Iterator[Fault]:
    """Yield the unknown keys and the mistyped values. An empty value of a key in `moved` is no loss."""
    for name, value in table.items():
        expected, elsewhere = _expected(keys, name), _expected(moved or {}, name)
        if expected is None:
            if elsewhere is None or _says_something(value):
                like = get_close_matches(name, keys, n=1, cutoff=0.75)
                cause = "this version has no such key here"
                yield Fault("is not read", file, (*path, name), cause + "".join(f"; try {k}" for k in like))
        elif not _fits(value, expected):
            kind = dict if isinstance(expected, dict) else expected
            yield Fault("stops containerd", file, (*path, name), f"it must be {_TYPE_NAMES[kind]}")
        elif isinstance(expected, dict):
            within = elsewhere if isinstance(elsewhere, dict) else None
            yield from _key_faults(file, (*path, name), value, expected, within)


def _says_something(value: Any) -> bool:
    return any(map(_says_something, value.values())) if isinstance(value, dict) else bool(value)


def _known_values(path: KeyPath, table: Table, keys: Keys) -> Iterator[tuple[KeyPath, Any]]:
    for name, value in table.items():
        if (expected := _expected(keys, name)) is not None and _fits(value, expected):
            yield (*path, name), value
            if isinstance(expected, dict):
                yield from _known_values((*path, name), value, expected)
