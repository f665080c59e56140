"""The rules for containerd's files, and that the real 1.7 and 2 behave as the rules say."""

import platform
import re
import subprocess
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scripts.packages import debian_package
from sysextctl.builder.checks.containerd_keys import plugin_keys
from sysextctl.builder.checks.containerd_settings import Settings
from tests.builder.checks.nodes import config, image
from tests.builder.checks.places import ETC, SCRIPT, USR, only, told
from tests.support.containerd_configs import CONFIGS, CRI, HOSTS, NO_CRI, OLD, STOPS, UNREAD, V2

MAIN, SHIPPED = "/etc/containerd/config.toml", "/usr/share/containerd/config.toml"
READ_MAIN = {f"{ETC}/containerd.service.d/a.conf": f"[Service]\nEnvironment=CONTAINERD_CONFIG={MAIN}\n"}
UNIT = f"""[Service]
Environment=CONTAINERD_CONFIG={SHIPPED}
ExecStart=/usr/bin/containerd --config ${{CONTAINERD_CONFIG}}
"""
KUBELET = image({"/usr/bin/kubelet": SCRIPT}, name="kubernetes")
RELEASES = {"trixie": (1, 7), "forky": (2, 1)}


def containerd(version, text=V2):
    limits = "".join(f"Limit{name}=9\n" for name in ("CORE", "NOFILE", "NPROC"))
    unit = f"{UNIT}{limits}Delegate=yes\nKillMode=process\nTasksMax=9\n"
    files = {f"{USR}/containerd.service": unit, "/usr/bin/containerd": SCRIPT, SHIPPED: text}
    return image(files, name="containerd", version=version, replaces=["containerd-flatcar"])


def effect(text, release):
    effects = {fault.effect for fault in Settings({MAIN: tomllib.loads(text)}, release).faults}
    return next((each for each in (STOPS, NO_CRI, UNREAD) if each in effects), "")


@pytest.mark.parametrize("name", CONFIGS)
def test_a_setting_is_judged_by_the_nodes_release_wherever_it_lies(name):
    text, *effects = CONFIGS[name]
    for release, expected in zip(RELEASES.values(), effects, strict=True):
        assert effect(text, release) == expected
        version = "{}.{}.0".format(*release)
        verdict = {"": "", UNREAD: "warning containerd-ignored"}.get(expected, "error containerd-config")
        for file, layers in (
            (SHIPPED, [containerd(version, text)]),
            (MAIN, [containerd(version), config(READ_MAIN | {MAIN: text})]),
        ):
            assert set(told(*layers, KUBELET)) == ({f"{verdict} {file}"} if verdict else set())


def test_a_node_without_a_kubelet_can_do_without_cri():
    written = config(READ_MAIN | {MAIN: CONFIGS["undefined runtime"][0]})
    assert told(written) == [f"warning containerd-config {MAIN}"]
    disabled = config(READ_MAIN | {MAIN: 'disabled_plugins = ["cri"]\n'})
    assert (told(disabled), told(disabled, KUBELET)) == ([], [f"warning containerd-config {MAIN}"])


# Text that is not TOML 1.0, and the severity for each major release. Only an error promises that it stops.
NOT_TOML = [
    (f"\ufeff{OLD}", {1: "", 2: "error"}),
    (OLD + "enable_cdi = true\n" * 2, {1: "error", 2: "error"}),
    (OLD + 'cni = {\n bin_dir = "/a"\n}\n', {1: "warning", 2: "warning"}),
    (f'{OLD}cni.bin_dir = "/a"\n[{CRI}.cni]\nconf_dir = "/b"\n', {1: "warning", 2: "error"}),
]


@pytest.mark.parametrize(("text", "severities"), NOT_TOML)
def test_text_that_is_not_toml(text, severities):
    for major, severity in severities.items():
        expected = [f"{severity} containerd-config {SHIPPED}"] if severity else []
        assert told(containerd(f"{major}.1.0", text)) == expected


def test_imports_are_followed():
    main, extra = f'{V2}imports = ["conf.d/*.toml"]\n', "/etc/containerd/conf.d/a.toml"
    assert told(config(READ_MAIN | {MAIN: main, extra: OLD})) == []
    assert told(config(READ_MAIN | {MAIN: main, extra: "a = ["})) == [f"error containerd-config {extra}"]
    assert told(config(READ_MAIN | {MAIN: V2, extra: OLD})) == [f"warning containerd-ignored {extra}"]


def test_on_containerd_1_an_import_replaces_a_plugins_whole_table():
    files = {MAIN: f'imports = ["/etc/a.toml"]\n{OLD}{HOSTS}', "/etc/a.toml": f"{OLD}enable_cdi = true\n"}
    assert "replaces the whole table" in only(containerd("1.7.24"), config(READ_MAIN | files)).message
    assert told(containerd("2.1.5"), config(READ_MAIN | files)) == []


def test_files_that_containerd_never_opens():
    hosts = "/etc/containerd/certs.d/docker.io/hosts.toml"
    assert "until a drop-in sets CONTAINERD_CONFIG" in only(config({MAIN: V2})).message
    assert "does not write" in only(config(READ_MAIN)).message
    assert "config_path" in only(containerd("1.7.24"), config({hosts: ""})).message
    assert told(containerd("1.7.24", OLD + HOSTS), config({hosts: ""})) == []
    assert told(config({MAIN: V2}, partial=True)) == told(config(READ_MAIN, partial=True)) == []


NAMES = ["containerd", "runtimes", "runc", "options", "registry", "mirrors", "config_path", "cni", "bin_dir"]
NAMES += ["bin_dirs", "default_runtime_name", "stream_idle_timeout", "Registry"]
VALUES = st.recursive(
    st.sampled_from(["", "a", 1, True, [], ["a"]]),
    lambda inner: st.dictionaries(st.sampled_from(NAMES), inner, max_size=3),
    max_leaves=8,
)


@given(VALUES, st.sampled_from([-1, 0, 1, 2, 3, "2"]), st.sampled_from(list(plugin_keys((2, 1), 3))))
def test_any_table_gets_a_verdict(values, version, plugin):
    for release in RELEASES.values():
        settings = Settings({MAIN: {"version": version, "plugins": {plugin: values}}}, release)
        assert all(fault.file == MAIN and fault.effect in str(fault) for fault in settings.faults)


class Real:
    """Runs Debian's containerd on its own suite's libc, with empty folders wherever it would write."""

    def __init__(self, suite, folder):
        libraries = debian_package("libc6", suite).root / f"usr/lib/{platform.machine()}-linux-gnu"
        package, self.folder = debian_package("containerd", suite), folder
        self.release = tuple(map(int, package.version.split(".")[:2]))
        program = package.root / "usr/bin/containerd"
        empty = 'for each in /etc /opt /run /var/lib; do mount -t tmpfs none "$each" || exit; done; exec "$@"'
        self.command = ["unshare", "--map-root-user", "--mount", "sh", "-c", empty, "sh"]
        self.command += [next(libraries.glob("ld-linux-*")), "--library-path", libraries, program]

    def run(self, text, *arguments, until="\0"):
        (self.folder / "config.toml").write_text(text)
        command = ["timeout", "60", *self.command, "--config", self.folder / "config.toml", *arguments]
        lines = []
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            for line in process.stdout:
                lines.append(line)
                if until in line:
                    process.terminate()
        return "".join(lines)

    def read(self, text):
        """Return the settings of its plugins. The dump also repeats tables that belong to none."""
        dump = tomllib.loads(re.sub(r"(?m)^time=.*", "", self.run(text, "config", "dump")))
        return str([table for name, table in dump["plugins"].items() if name.startswith("io.containerd.")])

    def effect(self, text):
        log = self.run(text, until="successfully booted")
        if "successfully booted" not in log:
            assert re.search(r"(?m)^containerd: ", log), log
            return STOPS
        return NO_CRI if re.search(r"failed to load plugin.*\.cri\b", log) else ""


@pytest.fixture(scope="module", params=RELEASES)
def real(request, tmp_path_factory):
    program = Real(request.param, tmp_path_factory.mktemp("containerd"))
    assert program.release[0] == RELEASES[request.param][0]
    return program


@pytest.mark.slow
def test_the_real_containerd_does_what_the_rules_say(real):
    ours = {name: effect(text, real.release) for name, (text, *_) in CONFIGS.items()}
    theirs = {name: real.effect(text) for name, (text, *_) in CONFIGS.items()}
    assert theirs == {name: "" if said == UNREAD else said for name, said in ours.items()}
    for name, (text, *_) in CONFIGS.items():
        if "4321" in text and not theirs[name]:
            assert ("4321" not in real.read(text)) == (ours[name] == UNREAD), name
    for text, severities in NOT_TOML:
        if (severity := severities[real.release[0]]) != "warning":
            assert real.effect(text) == (STOPS if severity else ""), text


@pytest.mark.slow
def test_every_key_of_the_real_default_config_is_known(real):
    default = tomllib.loads(real.run("", "config", "default"))
    assert default["plugins"] and Settings({MAIN: default}, real.release).faults == []
