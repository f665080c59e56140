"""Knows the keys that containerd reads in config.toml: all at its top, and all of the CRI plugins.

They are the fields of its configuration types in 1.7.21, 1.7.34, 2.0.0, 2.1.5 and 2.3.4.
"""

from typing import TypeAlias

from sysextctl.hosts.host import Numbers

Keys: TypeAlias = dict[str, "type | Keys"]
"""For each key of a table, the type of its value or the keys within it."""

ANY_NAME = "*"
CRI = "io.containerd.grpc.v1.cri"
IMAGES = "io.containerd.cri.v1.images"
RUNTIME = "io.containerd.cri.v1.runtime"
OLDEST, NEWEST = (1, 7), (2, 3)


def _keys(flags: str = "", numbers: str = "", texts: str = "", lists: str = "", **tables: Keys) -> Keys:
    names: dict[type, str] = {bool: flags, int: numbers, str: texts, list: lists}
    return {**{name: kind for kind, listed in names.items() for name in listed.split()}, **tables}


_FREE: Keys = {ANY_NAME: object}
_FREE_TABLES: Keys = {ANY_NAME: _FREE}
TOP = _keys(
    "subreaper",  # long gone, but Flatcar's own file has it, and people start from that
    "version oom_score",
    "root state temp plugin_dir",
    "disabled_plugins required_plugins imports",
    **dict.fromkeys(("grpc", "ttrpc", "debug", "metrics", "cgroup", "timeouts"), _FREE),
    **dict.fromkeys(("plugins", "proxy_plugins", "stream_processors"), _FREE_TABLES),
)
RUNC_OPTIONS = _keys(
    "NoPivotRoot NoNewKeyring SystemdCgroup",
    "IoUid IoGid TaskApiVersion",
    "ShimCgroup BinaryName Root CriuPath CriuImagePath CriuWorkPath TaskApiAddress",
)

_SERVER = _keys(
    "disable_tcp_service enable_tls_streaming",
    texts="stream_server_address stream_server_port stream_idle_timeout",
    x509_key_pair_streaming=_keys(texts="tls_cert_file tls_key_file"),
)
_PODS = _keys(
    "enable_selinux disable_apparmor restrict_oom_score_adj disable_proc_mount enable_cdi "
    "tolerate_missing_hugetlb_controller disable_hugetlb_controller device_ownership_from_security_context "
    "ignore_image_defined_volumes netns_mounts_under_state_dir enable_unprivileged_ports "
    "enable_unprivileged_icmp",
    "selinux_category_range max_container_log_line_size",
    "unset_seccomp_profile drain_exec_sync_io_timeout",
    "cdi_spec_dirs ignore_deprecation_warnings",
)
_CNI = _keys("setup_serially", "max_conf_num", "bin_dir conf_dir conf_template ip_pref")
_RUNTIMES = _keys(
    "ignore_blockio_not_enabled_errors ignore_rdt_not_enabled_errors", "", "default_runtime_name"
)
_ONE_RUNTIME = _keys(
    "privileged_without_host_devices privileged_without_host_devices_all_devices_allowed",
    "cni_max_conf_num",
    "runtime_type runtime_path base_runtime_spec cni_conf_dir snapshotter",
    "pod_annotations container_annotations",
    options=_FREE,
)
_UNPACKING = _keys("disable_snapshot_annotations discard_unpacked_layers", texts="snapshotter")
_AUTH = _keys(texts="username password auth identitytoken")


def plugin_keys(release: Numbers, config_version: int) -> dict[str, Keys]:
    """Return the keys of each CRI plugin that a release of containerd reads in a file of this version."""
    if release < (2,):
        return {CRI: _keys_of_1()}
    runtime = _ONE_RUNTIME | _keys(texts="sandboxer io_type")
    pods, cni = dict(_PODS), _CNI | _keys("use_internal_loopback")
    images = _pulling() | _UNPACKING
    images |= _keys(pinned_images={ANY_NAME: str}, runtime_platforms={ANY_NAME: _FREE})
    if release >= (2, 1):
        runtime |= _keys("cgroup_writable")
        cni |= _keys(lists="bin_dirs")
        images |= _keys("use_local_image_pull", "concurrent_layer_fetch_buffer")
    if release >= (2, 2):
        pods |= _keys("enable_criu enable_experimental_restore_via_create")
        pods |= _keys(texts="stats_collect_period stats_retention_period")
    pods |= _keys(cni=cni, containerd=_RUNTIMES | _keys(runtimes={ANY_NAME: runtime}))
    if config_version >= 3:
        return {CRI: _SERVER, RUNTIME: pods, IMAGES: images}
    # It moves these to their new places as it starts.
    runtimes = _RUNTIMES | _UNPACKING | _keys(runtimes={ANY_NAME: runtime | _keys(texts="sandbox_mode")})
    moved = pods | _pulling() | _keys(texts="sandbox_image", containerd=runtimes)
    return {CRI: _SERVER | moved, RUNTIME: pods, IMAGES: images}


def _pulling(**for_a_registry: Keys) -> Keys:
    registry = _keys(
        texts="config_path",
        mirrors={ANY_NAME: _keys(lists="endpoint")},
        configs={ANY_NAME: {"auth": _AUTH, **for_a_registry}},
        auths={ANY_NAME: _AUTH},
        headers=_FREE,
    )
    return _keys(
        "image_pull_with_sync_fs",
        "max_concurrent_downloads stats_collect_period",
        "image_pull_progress_timeout",
        registry=registry,
        image_decryption=_keys(texts="key_model"),
    )


def _keys_of_1() -> Keys:
    runtime = _ONE_RUNTIME | _keys(texts="runtime_engine runtime_root sandbox_mode")
    runtimes = _keys(
        "no_pivot", runtimes={ANY_NAME: runtime}, default_runtime=runtime, untrusted_workload_runtime=runtime
    )
    own = _keys(
        "systemd_cgroup disable_cgroup",
        texts="sandbox_image",
        cni=_CNI,
        containerd=_RUNTIMES | _UNPACKING | runtimes,
    )
    tls = _keys("insecure_skip_verify", texts="ca_file cert_file key_file")
    return _SERVER | _PODS | _pulling(tls=tls) | own
