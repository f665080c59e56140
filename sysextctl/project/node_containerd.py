"""Defines `node.containerd`, which follows Gardener's criConfig.containerd. See docs/guides/containerd.md."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from sysextctl.base.errors import InputError, Place
from sysextctl.base.models import Model, Parse, doc
from sysextctl.base.urls import parse_http_url

_LABEL = "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"


def _parse_upstream(text: str) -> str:
    parts = re.fullmatch(rf"_default|{_LABEL}(\.{_LABEL})*(:(?P<port>[1-9][0-9]{{0,4}}))?", text.lower())
    if not parts or int(parts["port"] or 1) > 65535 or len(text) > 250 or not text.isascii():
        raise InputError(
            f"{text!r} is not a registry's name",
            remedy="write HOST or HOST:PORT, like docker.io, with no scheme or path; or _default",
        )
    return text.lower()


def _parse_image(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9\[][A-Za-z0-9._:/@+\[\]-]*", text):
        raise InputError(
            f"{text!r} is not an image's name", remedy="write one like registry.k8s.io/pause:3.10"
        )
    return text


def _parse_pem_path(text: str) -> str:
    if not text or not text.isprintable() or "-----BEGIN" in text:
        cause = "this takes paths of files on the node, not certificates or keys"
        raise InputError(cause, remedy="write the file with a snippet, and give its path here")
    return text


def _parse_url(text: str) -> str:
    if re.match("https?://[^/]*@", text):
        cause = "a registry's URL cannot hold credentials: containerd would not use them"
        raise InputError(cause, remedy="give pods imagePullSecrets, or use a kubelet credential provider")
    if re.search("%(?![0-9A-Fa-f]{2})", parse_http_url(text)):
        raise InputError("the URL has a % that starts no escape", remedy="write % as %25")
    return text


def is_go_duration(text: str) -> bool:
    """Return whether Go's time.ParseDuration takes the text, like `1h30m`, and finds it above zero."""
    sound = re.fullmatch(r"([0-9]{1,6}(\.[0-9]{1,9})?(ns|us|ms|s|m|h)){1,6}", text)
    return bool(sound and re.search("[1-9]", text))


def _parse_duration(text: str) -> str:
    if not is_go_duration(text):
        raise InputError(f"{text!r} is not a length of time", remedy="write it like 2s or 500ms")
    return text


def _parse_header_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", text):
        raise InputError("this is not a header's name", remedy="write one like Authorization, with no colon")
    return text


def _parse_header_value(text: str) -> str:
    if not text.isprintable():
        raise InputError("a header holds a line break or a control character", remedy="write it on one line")
    return text


PemPath = Annotated[str, Parse(_parse_pem_path), doc("A PEM file's path on the node.")]
HeaderName = Annotated[str, Parse(_parse_header_name)]
HeaderValue = Annotated[str, Parse(_parse_header_value)]
Duration = Annotated[str, Parse(_parse_duration), doc("A length of time, like 2s or 500ms.")]
Url = Annotated[str, Parse(_parse_url), doc("An http or https URL.")]
CgroupDriver = Literal["systemd", "cgroupfs"]


class Host(Model, frozen=True, kw_only=True):
    """Names a mirror. Hosts are tried in order, and the server last."""

    url: Url
    capabilities: tuple[Literal["pull", "resolve", "push"], ...] = ("pull", "resolve")
    ca_certs: tuple[PemPath, ...] = ()
    override_path: Annotated[bool, doc("The URL's path is the API's root, so /v2 is not added.")] = False
    header: dict[HeaderName, HeaderValue | tuple[HeaderValue, ...]] = {}
    client: tuple[PemPath | tuple[PemPath, ...], ...] = ()
    skip_verify: Annotated[bool, doc("Accept any certificate from this host.")] = False
    dial_timeout: Duration | None = None

    def __post_init__(self) -> None:
        for number, pair in enumerate(self.client):
            if not isinstance(pair, str) and len(pair) != 2:
                remedy = "write [CERTIFICATE, KEY], or the path of one file that holds both"
                raise InputError("this is not a pair", place=self.place.at("client", number), remedy=remedy)
        # containerd would take each of the two for a file that holds both parts.
        if any(isinstance(item, str) and item.endswith(".key") for item in self.client[1:]):
            cause, remedy = "a key is listed apart from its certificate", "write [[CERTIFICATE, KEY]]"
            raise InputError(cause, place=self.place.at("client"), remedy=remedy)

    def require_gardener_fields(self) -> None:
        """Raise InputError if a field is set that Gardener's criConfig does not have."""
        beyond = {
            "header": self.header,
            "client": self.client,
            "skipVerify": self.skip_verify,
            "dialTimeout": self.dial_timeout,
        }
        for key, value in beyond.items():
            if value:
                raise InputError(
                    f"an OperatingSystemConfig cannot express a registry host's `{key}`",
                    place=self.place.at(key),
                    remedy="take this registry out of `registries`, and write its hosts.toml with a snippet",
                )


class Registry(Model, frozen=True, kw_only=True):
    """Says where the images of one registry are pulled from."""

    upstream: Annotated[str, Parse(_parse_upstream), doc("HOST, HOST:PORT or _default.")]
    server: Url | None = None
    hosts: tuple[Host, ...] = ()
    readiness_probe: Annotated[bool, doc("Use the hosts only once they all answer.")] = False

    def __post_init__(self) -> None:
        _check_unique("host", ((host.url, host.place) for host in self.hosts))
        if self.readiness_probe and any(host.client for host in self.hosts):
            cause = "the readiness probe shows no client certificate, so the host might never answer it"
            raise InputError(cause, place=self.place.at("readinessProbe"), remedy="remove `readinessProbe`")

    @property
    def is_gated(self) -> bool:
        return self.readiness_probe and bool(self.hosts)


class Plugin(Model, frozen=True, kw_only=True):
    """Makes a change below `plugins` in config.toml."""

    op: Literal["add", "remove"] = "add"
    path: tuple[str, ...]
    values: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if not self.path or not all(self.path):
            remedy = "list the keys, like [io.containerd.grpc.v1.cri, containerd]"
            raise InputError(
                "the path or one of its keys is empty", place=self.place.at("path"), remedy=remedy
            )
        if self.op == "remove" and self.values is not None:
            remedy = "end the path with the key to remove"
            raise InputError("`op: remove` takes no values", place=self.place.at("values"), remedy=remedy)
        _check_toml(self.values or {}, self.place.at("values"))


class Containerd(Model, frozen=True, kw_only=True):
    """Says how containerd is configured."""

    registries: tuple[Registry, ...] = ()
    sandbox_image: Annotated[str, Parse(_parse_image), doc("The pause image.")] | None = None
    plugins: tuple[Plugin, ...] = ()
    cgroup_driver: CgroupDriver = "systemd"

    def __post_init__(self) -> None:
        _check_unique("upstream", ((registry.upstream, registry.place) for registry in self.registries))


def _check_unique(what: str, items: Iterable[tuple[str, Place]]) -> None:
    seen: dict[str, Place] = {}
    for key, place in items:
        if key in seen:
            raise InputError(f"the {what} {key} is also at {seen[key]}", place=place, remedy="list it once")
        seen[key] = place


def _check_toml(value: Any, place: Place) -> None:
    if value is None:
        raise InputError("TOML has no null", place=place, remedy="give a value, or use `op: remove`")
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise InputError("the number is too large for TOML", place=place, remedy="if it is text, quote it")
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check_toml(item, place.at(key))
