import base64
import gzip
import hashlib
import json
import shlex
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.node.rig import files, links, units

HEAD = "variant: flatcar\nversion: 1.1.0\n"
EVERYTHING = (Path(__file__).parent / "everything.yaml").read_text()
SHA256 = "sha256-" + "0" * 64
GZIPPED = (
    f"source: 'data:;base64,{base64.b64encode(gzip.compress(b'a', mtime=0)).decode()}', compression: gzip"
)
SPEC_3_ONLY = f"""{HEAD}
ignition: {{proxy: {{https_proxy: "https://proxy.example.org", no_proxy: [a]}}}}
kernel_arguments: {{should_exist: [quiet], should_not_exist: [splash]}}
storage:
  luks: [{{name: secret, device: /dev/sdc, key_file: {{inline: key}}, wipe_volume: true}}]
  files:
    - path: /etc/remote
      contents: {{source: "https://example.org", http_headers: [{{name: A, value: b}}]}}
"""


def closed(schema, root):
    """The schema with references followed, allOf folded in, and unknown keys forbidden."""
    if "$ref" in schema:
        target = root
        for step in schema["$ref"].split("/")[1:]:
            target = target[step]
        return closed(target, root)
    schema = {key: value for key, value in schema.items() if key != "definitions"}
    if "items" in schema:
        schema["items"] = closed(schema["items"], root)
    parts = [closed(part, root) for part in schema.pop("allOf", [])]
    properties = {key: closed(value, root) for key, value in schema.get("properties", {}).items()}
    for part in parts:
        properties |= part["properties"]
        schema["required"] = schema.get("required", []) + part.get("required", [])
    return schema | ({"properties": properties, "additionalProperties": False} if properties else {})


@pytest.mark.parametrize("pin", ["hash", "signature"])
def test_the_schema_accepts_everything_with_unknown_keys_closed_off(rig, schemas, pin):
    schema = json.loads((schemas / "ignition/ignition-3.3.json").read_text())
    validator = jsonschema.Draft4Validator(closed(schema, schema))
    rig.snippets(EVERYTHING, SPEC_3_ONLY, node={"updates": "patch", "containerd": {}})
    config = rig.ignition("--pin", pin)
    validator.validate(config)
    assert config["kernelArguments"] == {"shouldExist": ["quiet"], "shouldNotExist": ["splash"]}
    assert config["storage"]["disks"][0]["partitions"][0]["sizeMiB"] == 1024
    config["storage"]["files"][0]["modes"] = 1
    assert not validator.is_valid(config)


@pytest.mark.parametrize("format", ["ignition", "butane", "clc"])
def test_each_format_reads_back_as_the_same_node(rig, format):
    rig.snippets(EVERYTHING, node={"updates": "patch"})
    expected = rig.ignition()
    Path("again").write_text(rig.render(format).stdout)
    rig.project({"snippets": {"all": ["again"]}}, extensions="{}")
    again = rig.ignition()
    for file in again["storage"]["files"]:
        if file.get("overwrite") is False:
            del file["overwrite"]
    assert again == expected


def test_roles(rig):
    for name in ("all", "controller", "worker"):
        Path(name).write_text(f"storage: {{files: [{{path: /{name}}}]}}")
    roles = {"all": ["all"], "controller": ["controller", "./all"], "worker": ["worker"]}
    rig.project({"snippets": roles}, extensions="{}")
    assert list(files(rig.ignition())) == ["/all", "/worker"]
    assert list(files(rig.ignition("--role", "controller"))) == ["/all", "/controller"]
    Path("worker").unlink()
    assert "sysext.yaml:5: the snippet 'worker' is not a file" in rig.refusal()


def test_snippets_add_up(rig):
    def snippet(n):
        return f"""{HEAD}
passwd: {{users: [{{name: core, ssh_authorized_keys: [key{n}, shared]}}]}}
storage:
  files: [{{path: /etc/hosts, append: [{{inline: "{n}"}}]}}, {{path: /same, contents: {{inline: x}}}}]
  disks: [{{device: /dev/sdb, partitions: [{{number: {n}}}]}}]
systemd: {{units: [{{name: containerd.service, dropins: [{{name: {n}.conf, contents: "[Unit]"}}]}}]}}
"""

    rig.snippets(snippet(1), snippet(2), node={"containerd": {}})
    config = rig.ignition()
    assert config["passwd"]["users"] == [{"name": "core", "sshAuthorizedKeys": ["key1", "shared", "key2"]}]
    assert config["storage"]["disks"][0]["partitions"] == [{"number": 1}, {"number": 2}]
    dropins = units(config)["containerd.service"]["dropins"]
    assert [dropin["name"] for dropin in dropins] == ["50-sysextctl.conf", "1.conf", "2.conf"]
    hosts = yaml.safe_load(rig.render("clc").stdout)["storage"]["files"][-2]
    assert hosts == {"path": "/etc/hosts", "mode": 0o644, "append": True, "contents": {"inline": "12"}}


def test_butanes_local_files_trees_and_mount_units(rig, tool):
    Path("tree/bin").mkdir(parents=True)
    Path("tree/bin/run").write_bytes(b"\xff\0")
    Path("tree/bin/run").chmod(0o700)
    Path("tree/secret").write_text("a\r\n")
    Path("tree/link").symlink_to("secret")
    Path("keys").write_text("one\n\ntwo\n")
    Path("unit").write_text("[Service]\nExecStart=true\n")
    rig.snippets(f"""{HEAD}
passwd: {{users: [{{name: core, ssh_authorized_keys: [zero], ssh_authorized_keys_local: [keys]}}]}}
systemd: {{units: [{{name: a.service, contents_local: unit}}]}}
storage:
  trees: [{{local: tree, path: /srv}}]
  files: [{{path: /srv/secret, mode: 0o600}}, {{path: /var/my-data/é/x, contents: {{local: tree/bin/run}}}}]
  filesystems: [{{device: /dev/sdb, format: xfs, path: /var/my-data/é, with_mount_unit: true}}]
""")
    config = rig.ignition()
    assert files(config)["/srv/bin/run"] == files(config)["/var/my-data/é/x"] == b"\xff\0"
    assert (files(config)["/srv/secret"], links(config)["/srv/link"]) == (b"a\r\n", "secret")
    modes = {file["path"]: file.get("mode") for file in config["storage"]["files"]}
    assert (modes["/srv/bin/run"], modes["/srv/secret"]) == (0o755, 0o600)
    assert config["passwd"]["users"][0]["sshAuthorizedKeys"] == ["zero", "one", "two"]
    assert units(config)["a.service"]["contents"] == "[Service]\nExecStart=true\n"
    escape = [tool("systemd-escape"), "--path", "--suffix=mount", "/var/my-data/é"]
    assert "Type=xfs" in units(config)[subprocess.check_output(escape, text=True).strip()]["contents"]
    storage = yaml.safe_load(rig.render("clc").stdout)["storage"]
    placed = [(file["filesystem"], file["path"]) for file in storage["files"] if "filesystem" in file]
    assert placed == [(storage["filesystems"][0]["name"], "/x")]


def test_what_only_clc_has(rig):
    rig.snippets("""
        networkd:
          units: [{name: 10-a.network, contents: "[Match]", dropins: [{name: b.conf, contents: "[Link]"}]}]
        systemd: {units: [{name: a.service, enable: true}]}
        storage:
          disks: [{device: /dev/sdb, partitions: [{label: a, size: 2GiB, type_guid: swap_partition}]}]
          filesystems: [{name: data, mount: {device: /dev/sdc, format: ext4}}]
          files: [{filesystem: data, path: /a, mode: 420, contents: {local: keyring.gpg}}]
        """)
    config = rig.ignition()
    assert files(config)["/etc/systemd/network/10-a.network"] == b"[Match]"
    assert files(config)["/etc/systemd/network/10-a.network.d/b.conf"] == b"[Link]"
    assert files(config)[config["storage"]["filesystems"][0]["path"] + "/a"] == rig.keyring
    assert units(config)["a.service"]["enabled"]
    partition = {"label": "a", "sizeMiB": 2048, "typeGuid": "0657fd6d-a4ab-43c4-84e5-0933c84b4f4f"}
    assert config["storage"]["disks"][0]["partitions"] == [partition]


def test_json_as_programs_write_it(rig):
    text = "[Unit]\nDescription=\U0001f600 \u2028 \\ud83d\\ude00 /\n[Service]\nExecStart=true\n"
    ignition = {"version": "3.4.0", "config": {"replace": {"source": None, "verification": {}}}, "proxy": {}}
    document = {"ignition": ignition, "systemd": {"units": [{"name": "a.service", "contents": text}]}}
    for ascii_only in (True, False):
        rig.snippets(json.dumps(document, indent="\t", ensure_ascii=ascii_only).replace("/", "\\/"))
        assert units(rig.ignition())["a.service"]["contents"] == text


def test_a_bom_and_crlf_change_nothing(rig):
    rig.snippets(EVERYTHING)
    expected = rig.ignition()
    Path("a.yaml").write_bytes(EVERYTHING.replace("\n", "\r\n").encode("utf-8-sig"))
    assert rig.ignition() == expected


def file(fields):
    return f"storage: {{files: [{{path: /a, {fields}}}]}}"


def unit(fields):
    return f"systemd: {{units: [{{name: a.service, {fields}}}]}}"


def partitions(items):
    return f"storage: {{disks: [{{device: /dev/sdb, partitions: [{items}]}}]}}"


@pytest.mark.parametrize(
    ("body", "key", "words"),
    [
        (file("contnets: {}"), "contnets", "did you mean 'contents'"),
        (file("mode: 644"), "mode", "write 0644"),
        (file("mode: 500"), "mode", "write 0500"),
        (file("mode: 04755"), "mode", "setuid"),
        (file("overwrite: true"), "overwrite", "needs contents"),
        (file("user: {id: 1, name: a}"), "name", "not both"),
        (file("contents: {inline: a, source: 'data:,'}"), "source", "keep one"),
        (file("contents: {inline: a, local: a.yaml}"), "local", "keep one"),
        (file("contents: {local: absent}"), "local", "does not exist"),
        (file("contents: {local: ..}"), "local", "is outside"),
        (file("contents: {source: 'ftp://a'}"), "source", "is not a URL"),
        (file("contents: {source: 'arn:aws:s3:::a/b'}"), "source", "write s3://BUCKET/KEY"),
        (file("contents: {source: 'data:,a b'}"), "source", "percent-encoded"),
        (file("contents: {inline: a, verification: {hash: md5-0}}"), "verification", "128 hex digits"),
        (file(f"contents: {{inline: a, verification: {{hash: {SHA256}}}}}"), "verification", "not have this"),
        (file("contents: {source: 'http://a', http_headers: [{name: a, value: ''}]}"), "value", "not empty"),
        (file("contents: {source: 'http://a', http_headers: [{name: a}, {name: a}]}"), "http_h", "twice"),
        (file("contents: {inline: a, compression: gzip}"), "compression", "not gzip data"),
        (file(f"contents: {{{GZIPPED}, verification: {{hash: {SHA256}}}}}"), "verif", "decompressed"),
        (file("contents: {inline: !!binary aGk=}"), "inline", "data:;base64,"),
        ("storage: {files: [{path: /usr/local/bin/a}]}", "path", "read-only /usr"),
        ("storage: {links: [{path: /lib/systemd/system/a.service, target: a}]}", "path", "read-only /usr"),
        ("storage: {files: [{path: /}]}", "path", "lacks a file name"),
        ("ignition: {config: {merge: [{inline: 'variant: flatcar'}]}}", "merge", "must be Ignition JSON"),
        ("ignition: {security: {tls: {certificate_authorities: [{inline: a.pem}]}}}", "certif", "PEM"),
        ("ignition: {proxy: {https_proxy: ''}}", "https_proxy", "is not a URL"),
        ("storage: {files: [{path: /a/../b}]}", "path", "must be absolute"),
        (
            "storage: {files: [{path: /etc/extensions/a.raw, contents: {source: 'http://a'}}]}",
            "cont",
            "a hash",
        ),
        ("storage: {filesystems: [{device: /dev/a, format: zfs}]}", "format", "one of ext4"),
        ("storage: {raid: [{name: a, level: raid0, spares: 1, devices: [/a]}]}", "spares", "cannot have"),
        ("storage: {luks: [{name: a, device: /a, discard: true}]}", "discard", "needs Ignition 3.4"),
        (partitions("{size_mib: 1}"), "{size", "a number or a label"),
        (
            partitions("{number: 1, start_mib: 1, size_mib: 9}, {number: 2, start_mib: 9}"),
            "{number: 2",
            "overl",
        ),
        (unit("contents: 'ExecStart=a'"), "contents", "neither a [Section]"),
        (unit("enabled: true, contents: '[Unit]'"), "enabled", "[Install]"),
        (unit("dropins: [{name: a.txt}]"), "name: a.txt", "ends in .conf"),
        ("ignition: {config: {replace: {source: 'http://a'}}}", "replace", "discard the rest"),
    ],
)
def test_a_fault_is_named_with_its_line_and_column(rig, body, key, words):
    rig.snippets(HEAD + body)
    error = rig.refusal()
    assert error.startswith(f"error: a.yaml:3:{body.index(key) + 1}: ") and words in error


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("variant: fcos\nversion: 1.0.0", "a.yaml:1:1: the variant cannot be 'fcos'"),
        ("variant: flatcar", "'version' is missing"),
        ("variant: flatcar\nversion: 1.0.0\n" + unit("contents_local: a.yaml"), "write `version: 1.1.0`"),
        (file("contents: {source: 'http://a'}"), "read as a Container Linux Config"),
        ("docker: {flags: [--debug]}", "write a drop-in for docker.service"),
        ("update: {grop: beta}", "a.yaml:1:10: unknown key 'grop'"),
        ('update: {group: "a\\nSERVER=b"}', "holds a line break"),
        ("locksmith: {reboot_strategy: never}", "write reboot, etcd-lock or off"),
        ("locksmith: {window_start: '04:00'}", "needs both"),
        ("locksmith: {window_start: Thursday 04:00, window_length: 1h}", "like 04:00 or Thu 04:00"),
        ("locksmith: {window_start: '04:00', window_length: 1d}", "like 1h30m"),
        ("etcd: {version: 3.5}", "like 3.5.16"),
        ("etcd: {auto_tls: maybe}", "true or false"),
        ("etcd: {name: '{HOSTNAME}'}", "a drop-in for etcd-member.service"),
        (file("filesystem: oem"), "defines no filesystem 'oem'"),
        (
            file("contents: {remote: {url: 'http://a', verification: {hash: {function: sha512, sum: ''}}}}"),
            "128",
        ),
        ('{"ignition": {"version": "2.3.0"}}', "it must be 3.0.0"),
        ('{"ignition": {"version": "3.3.0"},\n "kernel_arguments": {}}', "a.yaml:2:2: unknown key"),
        ("- a", "must be a mapping"),
    ],
)
def test_faults_of_each_format(rig, text, words):
    rig.snippets(text)
    assert words in rig.refusal()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (file("contents: {inline: a}"), file("contents: {inline: b}")),
        (file("contents: {inline: a}"), file("append: [{inline: b}]")),
        (file("mode: 0644"), "storage: {links: [{path: /a, target: /b}]}"),
        ("storage: {links: [{path: /b, target: /c}]}", "storage: {directories: [{path: /b/c}]}"),
        (unit("enabled: true"), unit("enabled: false")),
        (unit("enabled: true"), unit("mask: true")),
        (unit("contents: '[Unit]'"), "storage: {files: [{path: /etc/systemd/system/a.service}]}"),
        (
            unit("dropins: [{name: a.conf, contents: '[A]'}]"),
            unit("dropins: [{name: a.conf, contents: '[B]'}]"),
        ),
        ("passwd: {users: [{name: a, uid: 1}]}", "passwd: {users: [{name: a, uid: 2}]}"),
        ("kernel_arguments: {should_exist: [a]}", "kernel_arguments: {should_not_exist: [a]}"),
        (partitions("{number: 1, label: a}"), partitions("{number: 1, label: b}")),
        (partitions("{number: 1, label: a}"), partitions("{number: 2, label: a}")),
        tuple(f"storage: {{filesystems: [{{device: /dev/{d}, format: xfs, path: /srv}}]}}" for d in "ab"),
        ("ignition: {timeouts: {http_total: 1}}", "ignition: {timeouts: {http_total: 2}}"),
    ],
)
def test_a_clash_names_both_snippets(rig, first, second):
    rig.snippets(HEAD + first, HEAD + second)
    error = rig.refusal()
    assert "a.yaml:3:" in error and "b.yaml:3:" in error


@pytest.mark.parametrize(
    ("path", "pin", "line"),
    [
        ("/etc/extensions/kubernetes.raw", "hash", 3),
        ("/etc/extensions/kubernetes.raw", "signature", 3),
        ("/etc/containerd/config.toml", "hash", 5),
        ("/etc/containerd/certs.d/a/hosts.toml", "hash", 5),
    ],
)
def test_a_clash_with_our_own_entries_names_the_project_file(rig, path, pin, line):
    gated = {"upstream": "a", "readinessProbe": True, "hosts": [{"url": "http://127.0.0.1:1"}]}
    rig.snippets(f"storage: {{files: [{{path: {path}}}]}}", node={"containerd": {"registries": [gated]}})
    error = rig.refusal("--pin", pin)
    assert "a.yaml:1:19" in error and f"sysext.yaml:{line}" in error


@pytest.mark.parametrize(
    "body",
    [
        "kernel_arguments: {should_exist: [a]}",
        "ignition: {proxy: {no_proxy: [a]}}",
        "passwd: {users: [{name: a, should_exist: false}]}",
        "storage: {luks: [{name: a, device: /a}]}",
        partitions("{number: 1, resize: true}"),
        file(f"contents: {{source: 'http://a', verification: {{hash: {SHA256}}}}}"),
        file("contents: {source: 'http://a', http_headers: [{name: a, value: b}]}"),
        file("contents: {source: 'gs://a/b'}"),
        file("append: [{source: 'http://a'}, {inline: b}]"),
    ],
)
def test_what_clc_cannot_express_is_an_error(rig, body):
    rig.snippets(HEAD + body)
    rig.ignition()
    assert "error: a.yaml:3:" in (error := rig.refusal(format="clc")) and "cannot express" in error


def test_a_download_without_a_hash_is_warned_of(rig):
    rig.snippets(HEAD + file("contents: {source: 'https://example.org/a'}"))
    assert "warning: a.yaml:3:30: this download has no hash" in rig.render("butane").stderr


def test_near_misses_of_a_failed_boot_pass(rig):
    rig.snippets(f"""{HEAD}
ignition: {{config: {{merge: [{{inline: '{{"ignition": {{"version": "3.3.0"}}}}'}}]}}}}
storage:
  files:
    - {{path: /usr/share/oem/grub.cfg, contents: {{inline: "!!binary"}}}}
    - path: /library/a
      contents: {{{GZIPPED}, verification: {{hash: sha256-{hashlib.sha256(b"a").hexdigest()}}}}}
""")
    assert files(rig.ignition())["/usr/share/oem/grub.cfg"] == b"!!binary"


@pytest.mark.parametrize("mounted", [False, True])
def test_images_on_a_filesystem_that_no_unit_mounts_are_warned_of(rig, mounted):
    filesystem = f"{{device: /dev/sdb, format: ext4, path: /opt, with_mount_unit: {mounted}}}"
    rig.snippets(f"{HEAD}storage: {{filesystems: [{filesystem}]}}")
    assert ("a.yaml:3:25: images are written to /opt" in rig.render("ignition").stderr) != mounted


def test_update_and_locksmith_share_update_conf(rig):
    rig.snippets("""
        locksmith: {reboot_strategy: off, window_start: Thu 04:00, window_length: 1h30m, group: 'a"b'}
        update: {group: Beta, server: "https://updates.example.org/v1/update/", machine_alias: ""}
    """)
    assert files(rig.ignition())["/etc/flatcar/update.conf"].decode().splitlines() == [
        "GROUP=beta",
        "SERVER=https://updates.example.org/v1/update/",
        'REBOOT_STRATEGY="off"',
        'LOCKSMITHD_REBOOT_WINDOW_START="Thu 04:00"',
        'LOCKSMITHD_REBOOT_WINDOW_LENGTH="1h30m"',
        'LOCKSMITHD_GROUP="a\\"b"',
    ]


def test_etcd_becomes_a_drop_in_whose_flags_the_real_etcd_takes(rig, tool):
    rig.snippets("""
        etcd: {version: 3.5.16, name: node 1, auto_tls: yes, snapshot_count: 5}
        systemd: {units: [{name: etcd-member.service, dropins: [{name: 30-a.conf, contents: "[Unit]"}]}]}
    """)
    member = units(rig.ignition())["etcd-member.service"]
    ours, theirs = member["dropins"]
    assert member["enabled"] and theirs["name"] == "30-a.conf"
    head, _, flags = ours["contents"].partition(" $ETCD_OPTS")
    assert head.splitlines() == [
        "[Service]",
        "Environment=ETCD_IMAGE_TAG=v3.5.16",
        "ExecStart=",
        "ExecStart=/usr/lib/flatcar/etcd-wrapper",
    ]
    flags = shlex.split(flags.replace("\\\n", ""))
    assert flags == ["--name=node 1", "--auto-tls=true", "--snapshot-count=5"]
    subprocess.run([tool("etcd"), *flags, "--version"], check=True, capture_output=True, timeout=30)
