"""`render`, `check` and `publish` judge a real image, its host and its snippets together."""

import base64
import gzip
import json
import shutil
from pathlib import Path

import pytest
import yaml

import sysextctl
from sysextctl.base.errors import BuildError
from tests.support.images import UNITS

HASH = {"hash": "sha256-" + "a" * 64}
INSTALL = "[Install]\nWantedBy=multi-user.target\n"
DEMO = {
    UNITS + "demo.service": "[Service]\nExecStart=/usr/bin/true\n",
    "usr/lib/sysusers.d/demo.conf": "u demo -\n",
}


def file(path, text="x\n", **more):
    return {"storage": {"files": [{"path": path, "contents": {"source": data(text)}, **more}]}}


def data(text):
    return "data:;base64," + base64.b64encode(text.encode() if isinstance(text, str) else text).decode()


def download(path):
    contents = {"source": "https://up.example/x", "verification": HASH}
    return {"storage": {"files": [{"path": path, "contents": contents}]}}


def link(path, target, **more):
    return {"storage": {"links": [{"path": path, "target": target, **more}]}}


def service(lines, unit=""):
    text = f"[Unit]\n{unit}\n[Service]\nExecStart=/usr/bin/true\n{lines}\n"
    return {"systemd": {"units": [{"name": "own.service", "contents": text}]}}


def unit(name, text, **more):
    return {"systemd": {"units": [{"name": name, "contents": text + INSTALL, "enabled": True, **more}]}}


def runs(command, lines="", **more):
    return unit("own.service", f"[Unit]\n{lines}\n[Service]\nExecStart={command}\n", **more)


def on_opt(lines="", what="/dev/vdb", **more):
    return unit("opt.mount", f"[Unit]\n{lines}\n[Mount]\nWhat={what}\nWhere=/opt\n", **more)


def drop_in(lines):
    dropins = [{"name": "own.conf", "contents": f"[Service]\n{lines}\n"}]
    return {"systemd": {"units": [{"name": "demo.service", "dropins": dropins}]}}


def mounts(*paths):
    text = "[Mount]\nWhat=tmpfs\nType=tmpfs\nWhere={}\n[Install]\nWantedBy=local-fs.target\n"
    units = [
        {"name": f"{path[1:].replace('/', '-')}.mount", "enabled": True, "contents": text.format(path)}
        for path in paths
    ]
    return {"systemd": {"units": units}}


def disk(path):
    return {"storage": {"filesystems": [{"device": "/dev/vdb", "format": "ext4", "path": path}]}}


def user(name, **more):
    return {"passwd": {"users": [{"name": name, **more}]}}


def both(one, other):
    return {key: one.get(key, {}) | other.get(key, {}) for key in one | other}


def ignition(config, version="3.3.0"):
    return json.dumps(both({"ignition": {"version": version}}, config))


def merging(config, version="3.3.0", compressed=False):
    text = ignition(config, version).encode()
    source = (
        {"source": data(gzip.compress(text)), "compression": "gzip"} if compressed else {"source": data(text)}
    )
    return {"ignition": {"config": {"merge": [source]}}}


def project(**keys):
    Path("sysext.yaml").write_text(yaml.safe_dump(yaml.safe_load(Path("sysext.yaml").read_text()) | keys))


@pytest.fixture
def node(run, recipe):
    """node(CONFIG, **node_keys) makes that the snippet of a built project, and returns what `check` finds."""
    recipe("demo", DEMO, start=["demo.service"])
    project(url="https://images.example.org")
    run("build")

    def verdicts(config, **keys):
        Path("own.ign").write_text(ignition(config))
        project(node={"snippets": {"all": ["own.ign"]}, **keys})
        report = sysextctl.check()
        found = [finding for each in (*report.images, *report.configs) for finding in each.findings]
        return {f"{f.severity} {f.rule}" for f in found if f.path or f.rule != "host-file"}

    return verdicts


OWNED = file("/etc/own", user={"name": "consul"})
TOOL = "/opt/extensions/tool/tool-1.2-x86-64.raw"
SWITCHES = "/etc/flatcar/enabled-sysext.conf"
FSTAB = "/etc/fstab"
PYTHON = file("/opt/bin/a", "#!/usr/bin/env python3\n", mode=0o755)
SCRIPT = file("/opt/bin/a", "#!/bin/sh\n", mode=0o755)
PAIRS = [
    ("warning unit-setting", drop_in("Restrat=always"), drop_in("Restart=always")),
    ("error unit-invalid", drop_in("ExecStart=/bin/sh"), drop_in("ExecStart=\nExecStart=/bin/sh")),
    ("warning rejected-line", file("/etc/sysctl.d/a.conf", "a 1\n"), file("/etc/sysctl.d/a.conf", "a=1\n")),
    ("warning near-miss", file("/etc/sysctl/a.conf", "a=1\n"), file("/etc/own/a.conf", "a=1\n")),
    ("warning containerd-ignored", file("/etc/containerd/config.toml", ""), file("/etc/own.toml", "")),
    ("warning account", service("User=consul"), both(service("User=consul\nGroup=consul"), user("consul"))),
    ("warning account", drop_in("SupplementaryGroups=adm nope"), drop_in("User=demo")),
    ("warning account", service("User=demo"), service("User=demo", "After=demo.service")),
    ("warning account", both(service("User=core"), user("core", shouldExist=False)), service("User=core")),
    ("warning account", both(service("Group=a"), user("a", noUserGroup=True)), service("Group=500")),
    (
        "warning account",
        service("User=a\nExecStartPre=-/usr/bin/useradd a"),
        service("User=a\nExecStartPre=-+/usr/bin/useradd a"),
    ),
    (
        "warning account",
        file("/etc/tmpfiles.d/a.conf", "d /var/a - demo\n"),
        both(service("User=a"), file("/etc/sysusers.d/a.conf", "u a -\n")),
    ),
    (
        "warning account",
        file("/etc/tmpfiles.d/a.conf", "a+ /var - - - - g:adm:r,default:user:nope:r\n"),
        file("/etc/tmpfiles.d/a.conf", "a+ /var - - - - d:group::r,g:adm:r,u:9:r,o::r\n"),
    ),
    ("warning ignition-account", OWNED, both(OWNED, user("consul"))),
    (
        "warning ignition-account",
        file("/etc/a", group={"name": "demo"}),
        file("/etc/a", group={"name": "adm"}),
    ),
    ("warning ignition-account", user("a", groups=["libvirt"]), user("a", groups=["sudo", "docker"])),
    ("warning existing-path", file("/etc/nsswitch.conf"), file("/etc/nsswitch.conf", overwrite=True)),
    (
        "warning existing-path",
        file("/etc/coreos/update.conf"),
        {"storage": {"files": [{"path": "/etc/coreos/update.conf", "append": [{"source": data("A=b")}]}]}},
    ),
    ("warning existing-path", link("/etc/motd", "/etc/a"), link("/etc/motd", "../run/flatcar/motd")),
    ("warning hidden-path", file("/run/a/b"), file("/runner/a")),
    ("warning hidden-path", both(mounts("/srv"), file("/srv/a")), both(mounts("/srv"), file("/srv2/a"))),
    ("error hidden-path", mounts("/opt"), both(mounts("/opt"), disk("/opt"))),
    ("warning hidden-path", disk("/opt"), disk("/srv")),
    ("warning nested-mount", mounts("/opt/a", "/opt/a/b"), mounts("/opt/a", "/opt/b", "/var/a", "/var/a/b")),
    ("error mount-on-link", mounts("/etc/coreos/a"), mounts("/etc/flatcar/a")),
    ("warning mount-on-link", disk("/usr/share/oem"), disk("/oem")),
    ("warning extension-name", download("/etc/extensions/a-1.2.raw"), download("/etc/extensions/a_1.2.raw")),
    ("warning extension-name", download("/etc/extensions/a.img"), download("/etc/extensions/k3s-2fa.raw")),
    (
        "warning extension-link",
        both(download(TOOL), link("/etc/extensions/tool.raw", "/opt/extensions/tool/tool-1.2.raw")),
        both(download(TOOL), link("/etc/extensions/tool.raw", f"../..{TOOL}")),
    ),
    ("warning builtin-switch", file(SWITCHES, "zfs\n-docker\n"), file(SWITCHES, "zfs\n# -docker\n")),
    (
        "warning builtin-switch",
        link("/etc/extensions/docker.raw", "/dev/null"),
        link("/etc/extensions/docker-flatcar.raw", "/dev/null", overwrite=True),
    ),
    (
        "warning blocked-module",
        file("/etc/modprobe.d/cis.conf", "install squashfs /bin/true\n"),
        file("/etc/modprobe.d/cis.conf", "install cramfs /bin/true\n#blacklist squashfs\n"),
    ),
    (
        "warning blocked-module",
        {"kernelArguments": {"shouldExist": ["module_blacklist=udf,loop"]}},
        {"kernelArguments": {"shouldExist": ["module_blacklist=udf"]}},
    ),
    ("error not-a-program", file("/opt/bin/a", "<html>", mode=0o755), file("/opt/bin/a", "A=b")),
    (
        "warning unverified-download",
        {"storage": {"files": [{"path": "/etc/a", "contents": {"source": "https://up.example/a"}}]}},
        download("/etc/a"),
    ),
    ("error hidden-path", file(FSTAB, "/dev/vdb /opt ext4\n"), file(FSTAB, "/dev/vdb /opt ext4 noauto\n")),
    ("error hidden-path", on_opt(), on_opt(what="/opt")),
    ("warning hidden-path", both(disk("/opt"), on_opt(enabled=False)), both(disk("/opt"), on_opt())),
    (
        "warning hidden-path",
        both(disk("/opt"), file(FSTAB, "/dev/vdb /srv ext4\n")),
        both(disk("/opt"), file(FSTAB, "/dev/vdb /opt ext4\n")),
    ),
    ("warning dangling-link", link("/opt/bin/a", "/bin/python3"), link("/opt/bin/a", "/bin/bash")),
    ("warning dangling-link", link("/opt/bin/a", "/bin/nope"), link("/etc/a", "/usr/share/zoneinfo/UTC")),
    ("warning account-shell", user("a", shell="/bin/zsh"), user("a", shell="/sbin/nologin")),
    ("warning unit-command", both(SCRIPT, runs("/opt/a")), both(SCRIPT, runs("/opt/bin/a"))),
    (
        "warning unit-dependency",
        {"systemd": {"units": [{"name": "dmeo.service", "enabled": True}]}},
        {"systemd": {"units": [{"name": "fstrim.timer", "enabled": True}]}},
    ),
    ("warning unit-dependency", service("[Install]\nWantedBy=multiuser.target"), service(INSTALL)),
    (
        "warning merge-masked",
        {"systemd": {"units": [{"name": "systemd-sysext.service", "mask": True}]}},
        {"systemd": {"units": [{"name": "locksmithd.service", "mask": True}]}},
    ),
    (
        "warning extension-name",
        both(download(TOOL), link("/etc/extensions/tools.raw", TOOL)),
        both(download(TOOL), link("/etc/extensions/tool_1.2.raw", TOOL)),
    ),
    ("warning extension-name", download("/etc/extensions/a-amd64.raw"), download("/etc/extensions/a.raw")),
    ("warning near-miss", download("/etc/extension/a.raw"), download("/opt/extensions/a.raw")),
    (
        "warning blocked-module",
        file("/etc/modprobe.d/a.conf", "install loop \\\n /bin/echo no\n"),
        file("/etc/modprobe.d/a.conf", "install loop /sbin/modprobe --ignore-install loop\n"),
    ),
    (
        "warning blocked-module",
        file("/usr/share/oem/grub.cfg", 'set linux_append="module_blacklist=squashfs"\n'),
        file("/oem/grub.cfg", '# set linux_append="module_blacklist=squashfs"\n'),
    ),
]


@pytest.mark.parametrize(
    "placed",
    [
        pytest.param(lambda config: config, id="in a snippet"),
        pytest.param(lambda c: merging(merging(c, compressed=True)), id="merged", marks=pytest.mark.slow),
    ],
)
def test_each_fault_is_found_and_its_sound_twin_passes(node, placed):
    found = [(node(placed(broken)), node(placed(sound))) for _, broken, sound in PAIRS]

    assert found == [({verdict}, set()) for verdict, _, _ in PAIRS]


def test_a_fault_is_an_error_only_where_the_node_is_sure_to_meet_it(node):
    from_url = {"ignition": {"config": {"merge": [{"source": "https://up.example/x", "verification": HASH}]}}}
    wanted = link("/etc/systemd/system/multi-user.target.wants/own.service", "../own.service")
    cases = [
        ("error unit-command", runs("/bin/python3")),
        ("error unit-command", both(runs("/bin/python3", enabled=False), wanted)),
        ("error unit-command", drop_in("ExecStartPre=/bin/python3")),
        ("warning unit-command", runs("/bin/python3", enabled=False)),
        ("warning unit-command", runs("/bin/python3", "ConditionPathExists=/etc/a")),
        ("warning unit-command", both(runs("/bin/python3"), from_url)),
        ("warning unit-command", both(download("/opt/bin/a"), runs("/opt/bin/a"))),
        ("error script-interpreter", both(PYTHON, runs("/opt/bin/a"))),
        ("warning script-interpreter", PYTHON),
        ("warning hidden-path", on_opt("After=systemd-sysext.service")),
        ("warning hidden-path", on_opt("ConditionPathExists=/dev/vdb")),
    ]

    assert [node(config) for _, config in cases] == [{verdict} for verdict, _ in cases]


@pytest.mark.parametrize(("start", "status"), [([], 0), (["data.mount"], 1)])
def test_a_wrong_mount_unit_fails_a_build_only_if_it_is_started(run, recipe, start, status):
    recipe("demo", {UNITS + "data.mount": "[Mount]\nWhat=/dev/vdb\nWhere=/var/data\n"}, start=start)

    assert "must be named var-data.mount" in run("build", status=status).stderr


def test_a_merged_config_of_ignition_3_4_may_have_an_arn_source(node):
    config = download("/etc/a")
    config["storage"]["files"][0]["contents"]["source"] = "arn:aws:s3:::bucket/a"

    assert (node(merging(config, "3.4.0")), node(merging(config))) == (set(), {"error merged-config"})


def test_a_hosts_file_that_is_not_toml_is_found(node):
    hosts = "/etc/containerd/certs.d/docker.io/hosts.toml"
    containerd = {"registries": [{"upstream": "quay.io", "server": "https://m.example"}]}

    assert node(file(hosts, "server = oops\n"), containerd=containerd) == {"warning containerd-ignored"}
    assert node(file(hosts, 'server = "https://m.example"\n'), containerd=containerd) == set()


def test_a_merged_config_gets_the_checks_of_a_snippet_and_meets_its_parent(node):
    assert node(merging(file("/usr/bin/a"))) == {"error merged-config"}
    assert node(merging(link("/etc/extensions/demo.raw", "/dev/null"))) == {"warning merged-config"}
    assert node(merging(file("/etc/a"), "2.3.0")) == {"warning merged-config"}
    assert node(merging(both(file("/etc/a"), link("/etc/a", "/var")))) == {"warning merged-config"}
    assert node(both(merging(OWNED), user("consul"))) == set()
    assert node(both(merging(file("/etc/a/b")), link("/etc/a", "/var"))) == set()


def test_an_extension_that_is_not_at_hand_may_bring_the_account(node):
    assert node(both(service("User=consul"), download("/etc/extensions/consul.raw"))) == {
        "not-checked account"
    }


@pytest.mark.parametrize("command", [["check"], ["render", "butane"], ["render", "gardener"]], ids=" ".join)
def test_strict_fails_on_a_snippets_warning_until_it_is_waived(node, run, command):
    node(service("User=consul"))
    lenient = run(*command)
    said = "/etc/systemd/system/own.service:5: sets User= to the user consul, which nothing creates"

    assert said in lenient.stdout + lenient.stderr
    assert "own.ign:1:" in lenient.stdout + lenient.stderr
    run(*command, "--strict", status=1)
    project(strict=True)
    assert "variant" not in run(*command, status=1).stdout
    run(*command, "--no-strict")
    node(service("User=consul"), waive={"account": "sssd has it"})
    run(*command)
    project(node={"waive": {"acount": "sssd has it"}})
    assert "did you mean 'account'" in run(*command, status=2).stderr


def test_what_sysextctl_itself_writes_passes_strict(node, run):
    run("keygen", "keys")
    node(
        {},
        updates="patch",
        containerd={"registries": [{"upstream": "docker.io", "server": "https://m.example"}]},
    )
    project(keyring="keys/openpgp.gpg", strict=True)

    for command in (["check"], ["render", "clc"], ["render", "ignition", "--pin", "signature"]):
        run(*command)


def test_a_disks_mount_unit_and_clcs_etcd_pass_strict(node, run):
    filesystem = "{device: /dev/vdb, format: ext4, path: /var/lib/etcd, with_mount_unit: true}"
    Path("disk.yaml").write_text(
        f"variant: flatcar\nversion: 1.0.0\nstorage: {{filesystems: [{filesystem}]}}"
    )
    Path("etcd.yaml").write_text("etcd: {name: a}\nupdate: {group: stable}\n")
    project(node={"snippets": {"all": ["disk.yaml", "etcd.yaml"]}})

    run("render", "ignition", "--strict")


def test_a_pool_without_images_has_its_config_judged(node):
    node(service("User=consul"))
    project(pools={"bare": {"without": ["demo"]}, "full": {}})

    assert [finding.rule for finding in sysextctl.check(pool="bare").configs[0].findings] == ["account"]


def test_an_images_user_may_come_from_a_snippet(node, run, recipe):
    recipe("demo", {UNITS + "demo.service": "[Service]\nExecStart=/usr/bin/true\nUser=consul\n"})
    assert "[account]" in run("build").stderr

    assert node({}) == {"warning account"}
    assert node(user("consul")) == set()


def test_check_judges_each_pool_and_role_on_each_host(node, run, listing):
    node({})
    Path("bad.ign").write_text(ignition(mounts("/opt")))
    project(node={"snippets": {"controller": ["bad.ign"]}}, host=["flatcar-lts", "flatcar-beta"])

    def failed(**options):
        configs = sysextctl.check(**options).configs
        return [(each.file, each.host) for each in configs if each.findings]

    assert failed() == [("the config of a controller", host) for host in ("flatcar-lts", "flatcar-beta")]
    project(pools={"control": {"role": "controller"}, "work": {}})
    assert failed(host="flatcar-stable") == [("the config of the pool control", "flatcar-stable")]
    assert "on flatcar-lts" in run("check", "--pool", "work").stdout
    assert "leave out the images" in run("check", "dist", "--pool", "work", status=2).stderr
    with pytest.raises(BuildError, match=r"hides /opt/extensions/demo/demo-1\.0\.0-x86-64\.raw"):
        sysextctl.render_node(node=sysextctl.NodeOptions(pool="control"))


def test_check_reports_what_render_would_refuse_or_doubt(node):
    assert node(file("/usr/bin/a")) == {"error node-settings"}
    assert node({}, kubelet={"flags": {"max-pods": "9"}}) == {"warning node-settings"}


def test_strict_reads_the_images_of_a_store_at_a_url(node, run, server):
    run("keygen", "keys")
    node(service("User=demo", "After=demo.service"))
    project(keyring="keys/openpgp.gpg")
    run("publish", "dist", "store", "--keys", "keys")
    shutil.rmtree("dist")
    for path in Path("store").glob("demo/*"):
        server.files[f"/demo/{path.name}"] = path.read_bytes()

    assert "may come from demo" in run("render", "butane", "--from", server.url).stderr
    assert "account" not in run("render", "butane", "--from", server.url, "--strict").stderr


def test_strict_keeps_a_doubtful_image_out_of_a_store(run, recipe):
    run("keygen", "keys")
    recipe("demo", {"usr/lib/tmpfiles.d/demo.conf": "d /var/demo - consul\n"})
    project(url="https://images.example.org")
    run("build")

    assert "[account]" in run("publish", "dist", "store", "--keys", "keys", "--strict", status=1).stderr
    assert not list(Path().glob("store/*/*.raw"))
    run("publish", "dist", "store", "--keys", "keys")


def test_init_turns_strict_on(run):
    run("init")

    assert yaml.safe_load(Path("sysext.yaml").read_text())["strict"] is True
