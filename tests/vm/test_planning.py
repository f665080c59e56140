"""All that `sysextctl test` settles before it boots anything."""

import re
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

import sysextctl
from sysextctl.base.arch import Arch
from sysextctl.base.errors import NOWHERE
from sysextctl.node.plan import Choice
from sysextctl.project.probing import ExtensionProbes, ProbeSettings
from sysextctl.release.index import Image, Index
from sysextctl.release.probes import Probe
from sysextctl.vm import qemu, testbed
from sysextctl.vm.probes import CheckError, title
from sysextctl.vm.trial import Trial, probes_of
from sysextctl.vm.upgrade import upgrade_path
from sysextctl.workspace import guests, settings
from sysextctl.workspace.workspace import Workspace

RECIPE = """\
name: hello
description: A greeting
files: [{to: /usr/share/hello, text: hi}]
probes: [{name: greets, exec: [cat, /usr/share/hello]}]
"""


def image(label, **fields):
    version, _, revision = label.partition(" r")
    facts = {
        "size": 1,
        "sha256": "0" * 64,
        "sha512": "0" * 128,
        "tree_digest": "",
        "architecture": Arch.X86_64,
    }
    return Image(file=label, name="a", version=version, revision=int(revision or 0), **(facts | fields))


@pytest.mark.parametrize(
    ("old", "new", "path"),
    [
        (["1.0.0", "1.0.1", "1.1.0"], ["1.0.2"], ("1.0.1", "1.0.2")),
        (["1.0.2"], ["1.0.2 r10", "1.0.2 r9"], ("1.0.2", "1.0.2 r10")),
        (["1.0.9", "1.0.10"], ["1.0.9", "1.0.10"], ("1.0.9", "1.0.10")),
        (["1.0.0"], ["1.0.1", "1.0.2", "1.0.3-rc.1", "1.1.0"], ("1.0.0", "1.0.2")),
        (["1.0.0", "1.1.0-rc.1"], ["1.1.0"], ("1.1.0", "1.1.0")),
        (["1.3"], ["1.4"], ("1.4", "1.4")),
        (["1.4"], ["1.4 r1"], ("1.4", "1.4 r1")),
    ],
)
def test_an_upgrade_ends_where_sysupdate_would(old, new, path):
    def index(labels):
        return Index(name="a", images=(*map(image, labels), image("1.0.99", architecture=Arch.ARM64)))

    wanted = image(new[0])
    choice = Choice(
        name="a", version=wanted.version, images={Arch.X86_64: wanted}, index=index(new), place=NOWHERE
    )
    assert tuple(end.image.file for end in upgrade_path(choice, index(old))) == path


@pytest.mark.parametrize(
    ("changes", "titles"),
    [
        (ExtensionProbes(), ["named", "tcp 22"]),
        (ExtensionProbes(disable=("named",)), ["tcp 22"]),
        (ExtensionProbes(disable=("tcp 22",)), ["named"]),
        (ExtensionProbes(probes=(Probe(exec=("echo", "a b")),)), ["exec echo 'a b'"]),
        (ExtensionProbes(probes=()), []),
    ],
)
def test_a_project_replaces_and_disables_probes(changes, titles):
    built = image("1.0.0", probes=(Probe(name="named", unit="a.service"), Probe(tcp="22")))
    assert [title(probe) for probe in probes_of(built, ProbeSettings(extensions={"a": changes}))] == titles


@pytest.fixture
def project(run, tool):
    """A built project; call it to add lines to its file."""
    tool("mksquashfs")
    Path("recipes/hello").mkdir(parents=True)
    Path("recipes/hello/recipe.yaml").write_text(RECIPE)
    text = "keyring: keys/openpgp.gpg\nextensions: {hello: 1.0.0}\n"
    Path("sysext.yaml").write_text(text)
    run("keygen", "keys")
    run("build")
    return lambda more="": Path("sysext.yaml").write_text(text + more)


def test_wrong_input_is_named_before_any_download(run, project):
    for more, arguments, message in [
        ("test: {extensions: {helo: {disable: [greets]}}}", ["test"], "did you mean 'hello'"),
        ("test: {extensions: {hello: {disable: [greet]}}}", ["test"], "sysext.yaml:3:"),
        ("test: {probes: [{exec: [a], tcp: 1}]}", ["test"], "exactly one of"),
        ("test: {probes: [{tcp: http}]}", ["test"], "not a PORT or HOST:PORT"),
        ("test: {probes: [{http: 'localhost:80'}]}", ["test"], "not an http or https URL"),
        ("", ["test", "--flatcar=stabel"], "did you mean 'stable'"),
        ("", ["test", "--flatcar=lts", "--image=disk.img"], "--image excludes"),
        ("", ["test", "--image=disk.img"], "name its own with --arch"),
        ("", ["test", "--memory=0"], "must be above 0"),
        ("", ["test", "--out=nowhere"], "no such output folder"),
        ("", ["test", "--upgrade-from=dist"], "no x86-64 image that a node would update from"),
        ("", ["test", "--upgrade-from=dist", "--no-reboot"], "takes effect at the next boot"),
        ("", ["test", "--pin=signature"], "sysextctl sign"),
        ("", ["test", "--pin=signature", "--version=hello=${V}"], "nothing fills in ${V}"),
        ("", ["boot", "--arch=amd64", "--arch=arm64"], "give --arch once"),
    ]:
        project(more)
        assert message in run(*arguments, "--offline", status=2).stderr


@pytest.mark.parametrize("command", ["test", "boot"])
def test_what_the_rules_find_is_a_warning_and_the_guest_is_still_prepared(run, project, monkeypatch, command):
    Path("own.yaml").write_text(
        "variant: flatcar\nversion: 1.0.0\nstorage:\n"
        "  files: [{path: /etc/a, contents: {source: 'https://up.example/a'}}]\n"
        "  filesystems: [{device: /dev/vdb, format: ext4, path: /opt}]\n"
        'systemd: {units: [{name: a.service, contents: "[Service]\\nNice=1"}]}\n'
    )
    project("strict: true\nnode: {snippets: {all: [own.yaml]}}\n")
    monkeypatch.setenv("PATH", "/nowhere")

    said = run(command, "--arch=arm64", "--offline", status=1).stderr

    warned = re.findall(r"(?m)^warning: own\.yaml:(\d).*\[(.+)\]$", said)
    assert sorted(warned) == [("4", "unverified-download"), ("5", "hidden-path"), ("6", "unit-invalid")]
    assert "apt-get install qemu-system-arm" in said


def test_a_missing_qemu_is_named_before_any_download(run, project, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    assert "apt-get install qemu-system-arm" in run("test", "--arch=arm64", "--offline", status=1).stderr


@pytest.mark.parametrize(
    ("node", "asked", "tested"),
    [
        ({}, [], ["x86-64", "arm64"]),
        ({"extensions": ["small"]}, [], ["arm64"]),
        ({"versions": {"hello": "2.0.0"}}, [], ["arm64"]),
        ({"extensions": ["hello@1.0.0"]}, [], ["x86-64"]),
        ({"extensions": ["small"]}, ["amd64"], ["x86-64"]),
    ],
)
def test_a_guest_boots_for_each_architecture_on_which_the_node_has_an_extension(node, asked, tested):
    Path("sysext.yaml").write_text(
        "extensions:\n"
        "  small: {version: 1.0.0, architectures: [arm64]}\n"
        "  hello: [{version: 1.0.0, architectures: [x86-64]}, {version: 2.0.0, architectures: [arm64]}]\n"
    )
    workspace = Workspace.open(sysextctl.Settings(architectures=asked), project_required=True)
    found = guests.nodes_to_test(workspace, sysextctl.NodeOptions(**node), sysextctl.GuestOptions())
    assert [view.architectures for view, _ in found] == [(arch,) for arch in tested]


@pytest.mark.parametrize("command", [["render", "ignition"], ["render", "gardener"], ["check"], ["test"]])
def test_a_command_reads_the_project_file_once(run, project, monkeypatch, command):
    project("url: https://sysext.example.org\n")
    read, load = [], settings.load_project
    monkeypatch.setattr(settings, "load_project", lambda path: read.append(path) or load(path))
    monkeypatch.setenv("PATH", "/nowhere")  # `test` stops where it would need QEMU
    run(*command, "--arch=arm64", "--offline", status=int(command == ["test"]))
    assert read == [Path("sysext.yaml")]


def test_an_upgrade_test_takes_its_steps_in_order_and_keeps_the_logs_of_a_lost_guest(
    run, project, monkeypatch
):
    Path("dist").rename("old")
    Path("sysext.yaml").write_text(Path("sysext.yaml").read_text().replace("1.0.0", "1.0.1"))
    run("build", "--keys=keys")
    Path("disk.img").write_bytes(b"")
    steps = []

    def reboot():
        steps.append("reboot")
        raise sysextctl.BootError("the kernel panicked")

    @contextmanager
    def booted(machine, config, served, *, console_log, **options):
        steps.append(served)
        console_log.write_text("console")
        yield SimpleNamespace(name="a mock", accelerator="tcg", serve=steps.append, reboot=reboot)

    monkeypatch.setattr(qemu, "require_programs", lambda architecture: None)
    monkeypatch.setattr(testbed, "booted", booted)
    monkeypatch.setattr(testbed, "run_update", lambda guest, timeout: steps.append("update"))
    monkeypatch.setattr(Trial, "examine", lambda _, guest, expected: steps.append(expected[0].image.version))
    run("test", "--image=disk.img", "--arch=amd64", "--upgrade-from=old", "--junit=report.xml", status=1)
    assert steps == [[Path("old"), Path("dist")], "1.0.0", Path("dist"), "update", "reboot"]
    assert Path("test-logs/x86-64/console.log").read_text() == "console"
    assert 'failure message="the kernel panicked"' in Path("report.xml").read_text()


@pytest.mark.parametrize(
    ("options", "failing", "expected"),
    [
        ([], None, ["first boot", "reboot", "after reboot"]),
        ([], "after reboot", ["first boot", "reboot", "after reboot"]),
        ([], "first boot", ["first boot"]),
        (["--no-reboot"], None, ["first boot"]),
    ],
)
def test_a_sound_guest_is_rebooted_and_checked_again(run, project, monkeypatch, options, failing, expected):
    Path("disk.img").write_bytes(b"")
    steps = []

    @contextmanager
    def booted(machine, config, served, **options):
        assert config["kernelArguments"] == {"shouldExist": ["console=ttyS0,115200"]}
        yield SimpleNamespace(name="a mock", accelerator="tcg", reboot=lambda: steps.append("reboot"))

    def examine(trial, guest, extensions):
        steps.append(trial.stage)
        with trial.asserting("all is well"):
            if trial.stage == failing:
                raise CheckError("it is not")

    monkeypatch.setattr(qemu, "require_programs", lambda architecture: None)
    monkeypatch.setattr(testbed, "booted", booted)
    monkeypatch.setattr(testbed.health, "save_journal", lambda guest, path: None)
    monkeypatch.setattr(Trial, "examine", examine)
    run("test", "--image=disk.img", "--arch=amd64", *options, status=1 if failing else 0)
    assert steps == expected
