"""A management cluster: Cluster API's managers and webhooks, and Azure's webhooks, at a real API server.

The managers have no flag for their webhooks' address, so they run under scripts/loopback-only.
"""

import base64
import datetime
import ipaddress
import json
import re
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from scripts.go_tools import MANAGERS
from tests.cluster.apiserver import api_server, free_ports, running, wait

INFRASTRUCTURE = "infrastructure.cluster.x-k8s.io"
# Kinds whose schemas we do not have. They take any field.
SCHEMALESS = [f"Docker{k}{t}" for k in ("Cluster", "Machine", "MachinePool") for t in ("", "Template")]
SERVERS = (*MANAGERS, "azure-webhooks")
CORE_KINDS = ("Namespace", "Secret", "ConfigMap", "Node", "Pod", "ServiceAccount")
GATES = "ClusterTopology=true,KubeadmBootstrapFormatIgnition=true,ReconcilerRateLimiting=false"


class RefusedError(Exception):
    pass


class Management:
    def __init__(self, server, kubectl, folder):
        self.server, self.kubectl, self.folder = server, kubectl, folder
        self.key, self.certificate = _self_signed()
        self.kubeconfig = _kubeconfig(server)
        self.paths = {kind: ("/api/v1", f"{kind.lower()}s") for kind in CORE_KINDS}
        for name, data in (("tls.key", self.key), ("tls.crt", self.certificate), ("config", self.kubeconfig)):
            (folder / name).write_bytes(data)

    def apply(self, namespace, text, *options):
        """The lines that `kubectl apply` prints. Raises RefusedError."""
        done = subprocess.run(
            [self.kubectl, "apply", "--namespace", namespace, "--validate=strict", "--filename=-", *options],
            env={"HOME": str(self.folder), "KUBECONFIG": str(self.folder / "config")},
            input=text,
            capture_output=True,
            text=True,
            timeout=180,
        )
        if done.returncode:
            raise RefusedError(done.stderr)
        return done.stdout.splitlines()

    def call(self, method, kind, namespace=None, name="", body=None):
        """The answer to a request. `name` may end in a subresource, and a PATCH is a merge."""
        prefix, plural = self.paths[kind]
        path = "/".join(filter(None, [prefix, namespace and f"namespaces/{namespace}", plural, name]))
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        answer = self.server.request(method, path, json=body, headers=headers)
        if not answer.ok:
            raise RefusedError(answer.text)
        return answer.json()

    def install(self, crd, webhook=None):
        """Add a CRD with what its project's kustomization adds: the contracts' labels, and conversion."""
        spec = crd["spec"]
        served = [version["name"] for version in spec["versions"] if version["served"]]
        contracts = {f"cluster.x-k8s.io/{name}": name for name in served if name.startswith("v1beta")}
        crd["metadata"].setdefault("labels", {}).update(contracts)
        if webhook and len(served) > 1:
            client = {"conversionReviewVersions": ["v1"], "clientConfig": self._client(f"{webhook}/convert")}
            spec["conversion"] = {"strategy": "Webhook", "webhook": client}
        self.server.install(crd)
        stored = next(version["name"] for version in spec["versions"] if version["storage"])
        self.paths[spec["names"]["kind"]] = (f"/apis/{spec['group']}/{stored}", spec["names"]["plural"])

    def register(self, name, configuration, webhook):
        configuration["metadata"]["name"] = name
        for hook in configuration["webhooks"]:
            hook["clientConfig"] = self._client(webhook + hook["clientConfig"]["service"]["path"])
            hook["timeoutSeconds"] = 30
        path = f"/apis/{configuration['apiVersion']}/{configuration['kind'].lower()}s"
        answer = self.server.request("POST", path, json=configuration)
        assert answer.ok, answer.text

    def errors(self, namespace):
        """The end of what the managers logged as errors about a namespace."""
        logs = "".join((self.folder / f"{name}.log").read_text() for name in MANAGERS)
        errors = re.findall(r"(?m)^E.*(?:\n[\t ].*)*", logs)
        return "\n".join([error[:700] for error in errors if namespace in error][-10:])

    def _client(self, url):
        return {"url": url, "caBundle": base64.b64encode(self.certificate).decode()}


@contextmanager
def management_cluster(programs, tool, folder):
    """`programs` is the folder of scripts/go_tools.py, and `tool` finds any other program."""
    with ExitStack() as stack:
        server = stack.enter_context(api_server(tool("etcd"), tool("kube-apiserver"), folder, []))
        management = Management(server, tool("kubectl"), folder)
        for kind in SCHEMALESS:
            management.install(_schemaless(kind, "v1beta2"))
        ports = iter(free_ports(2 * len(SERVERS)))
        managers = [(name, next(ports), next(ports)) for name in SERVERS]
        for name, port, _ in managers:
            config, webhook = programs / "config" / name, f"https://127.0.0.1:{port}"
            for file in (config / "crds").iterdir():
                if not re.search(r"_azure(aso)?managed", file.name):  # AKS's kinds, which we never write
                    management.install(_load(file)[0], webhook)
            for configuration in _load(config / "webhooks.yaml"):
                management.register(name, configuration, webhook)
        for prefix, plural in management.paths.values():
            wait(lambda path=f"{prefix}/{plural}": server.is_ready(path), f"{plural} to be served")
        started = [stack.enter_context(_manager(programs, folder, *manager)) for manager in managers]
        for (name, _, health), process in zip(managers, started, strict=True):
            _wait_until_ready(process, f"http://127.0.0.1:{health}/readyz", server, folder / f"{name}.log")
        yield management


def _manager(programs, folder, name, port, health):
    command = [
        *(programs / "bin" / name, "--kubeconfig=config", f"--health-addr=127.0.0.1:{health}"),
        *(f"--webhook-port={port}", "--webhook-cert-dir=."),
    ]
    if name in MANAGERS:
        command += [
            *(f"--feature-gates={GATES}", "--diagnostics-address=0"),
            "--skip-crd-migration-phases=StorageVersionMigration",
            "--skip-crd-migration-phases=CleanupManagedFields",
        ]
    return running(command, folder / f"{name}.log")


def _wait_until_ready(process, url, server, log):
    def is_ready():
        assert process.poll() is None, log.read_text()[-2000:]
        try:
            return server.session.get(url, timeout=10).ok
        except OSError:
            return False

    wait(is_ready, log)


def _load(file):
    return list(filter(None, yaml.load_all(file.read_bytes(), yaml.CSafeLoader)))


def _schemaless(kind, version):
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{INFRASTRUCTURE}"},
        "spec": {
            "group": INFRASTRUCTURE,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [served | {"schema": schema}],
        },
    }


def _kubeconfig(server):
    authority = base64.b64encode(Path(server.certificate).read_bytes()).decode()
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [
            {"name": "a", "cluster": {"server": server.url, "certificate-authority-data": authority}}
        ],
        "users": [{"name": "a", "user": {"token": server.token}}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "current-context": "a",
    }
    return json.dumps(config).encode()


def _self_signed():
    """A key and its certificate for 127.0.0.1, in PEM."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=webhooks"), datetime.timedelta(days=1)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private, certificate.public_bytes(pem)
