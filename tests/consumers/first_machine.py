"""`python -m tests.consumers.first_machine FLAVOR VERSION NAME=PROGRAM...` makes a cluster's first machine.

It prints JSON: the machine's Ignition config, and the certificate authority that Cluster API made for it.
It is a program, so that a boot test can run the managers in a network of only loopback.
"""

import json
import sys
import tempfile
from pathlib import Path

from scripts import go_tools
from tests.consumers.clusterctl import Clusterctl
from tests.consumers.management import management_cluster
from tests.consumers.provider import CONTROL_PLANE, provided


def first_machine(flavor, version, tools, folder):
    programs = go_tools.folder()
    with management_cluster(programs, tools.get, folder) as management, provided(management) as cloud:
        clusterctl = Clusterctl(programs / "bin/clusterctl", folder)
        cloud.apply(clusterctl.cluster(flavor, cloud.namespace, f"--kubernetes-version={version}"))
        return cloud.ignition(cloud.machine(CONTROL_PLANE)), cloud.get("Secret", "demo-ca")["data"]["tls.crt"]


if __name__ == "__main__":
    path, version, *pairs = sys.argv[1:]
    tools = dict(pair.split("=", 1) for pair in pairs)
    with tempfile.TemporaryDirectory() as scratch:
        json.dump(first_machine(Path(path).read_text(), version, tools, Path(scratch)), sys.stdout)
