"""Values of additionalConfig that the real transpiler refuses or accepts. tests/consumers asks it."""

FILE = "storage:\n  files:\n  - path: /etc/a\n    "
UNIT = "systemd:\n  units:\n  - name: a.service\n    "
# The fault is on the last line of each.
REFUSED = [
    FILE + 'mode: "0644"',
    FILE + "mode: u+x",
    FILE + "mode: 99999",
    FILE + "mode: 9999",
    FILE + "user: core",
    FILE + 'user: {id: "5"}',
    FILE + "contents: text",
    FILE + "contents: {inline: [5]}",
    FILE + "contents: {local: a}",
    FILE + "contents: {remote: {url: 'ftp://example.org/a'}}",
    UNIT + 'enabled: "true"',
    UNIT + "mask: 1",
    UNIT + "dropins: [{name: a}]",
    "systemd: {units: [{name: a}]}",
    "passwd: {users: [{name: a, groups: docker}]}",
    "passwd: []",
]
ACCEPTED = [
    FILE + "mode: 420",
    FILE + "mode: 0o644",
    FILE + "contents: {inline: 5}",
    FILE + "user: {id: 500}",
    FILE + "contents: {remote: {url: 'oem:///a'}}",
    UNIT + "enabled: yes",
    UNIT + "dropins:",
    "storage: {disks: [{device: /dev/sdb, partitions: [{number: 1, size: 1GiB}]}]}",
]
