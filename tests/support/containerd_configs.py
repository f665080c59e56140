"""Files for containerd, each with its effect on 1.7 and on 2.1. An empty effect is that of a sound file."""

STOPS, NO_CRI, UNREAD = "stops containerd", "stops CRI", "is not read"
CRI = 'plugins."io.containerd.grpc.v1.cri"'
IMAGES, RUNTIME = 'plugins."io.containerd.cri.v1.images"', 'plugins."io.containerd.cri.v1.runtime"'
V2, V3 = "version = 2\n", "version = 3\n"
RUNC = 'containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"\n'
KATA = 'containerd.runtimes.kata.runtime_type = "io.containerd.kata.v2"\n'
OLD = f"{V2}[{CRI}]\n"
HOSTS = 'registry.config_path = "/etc/containerd/certs.d"\n'
MIRRORS = 'registry.mirrors.a.endpoint = ["http://127.0.0.1:1"]\n'
TLS = "registry.configs.a.tls.insecure_skip_verify = true\n"

# A value with 4321 in it is looked for in what the real containerd says that it has read.
CONFIGS = {
    "sound": (OLD + RUNC + KATA + HOSTS + 'containerd.default_runtime_name = "kata"\n', "", ""),
    "version 1": ("[plugins.cri]\nmax_concurrent_downloads = 4321\n", "", UNREAD),
    "sound version 1": ('[plugins.cri]\nstream_idle_timeout = "4321s"\n', "", ""),
    "undefined runtime in version 1": (
        '[plugins.cri.containerd]\ndefault_runtime_name = "a"\n',
        NO_CRI,
        UNREAD,
    ),
    "sound mirrors": (OLD + MIRRORS, "", ""),
    "systemd_cgroup": (OLD + "systemd_cgroup = true\n", NO_CRI, UNREAD),
    "systemd_cgroup off": (OLD + "systemd_cgroup = false\n", "", ""),
    "no_pivot": (OLD + "containerd.no_pivot = true\n", NO_CRI, UNREAD),
    "runtime_engine": (OLD + RUNC + 'containerd.runtimes.runc.runtime_engine = "a"\n', NO_CRI, UNREAD),
    "undefined runtime": (OLD + 'containerd.default_runtime_name = "nvidia"\n', NO_CRI, NO_CRI),
    "only another runtime": (OLD + KATA, NO_CRI, ""),
    "all devices": (
        OLD + RUNC + "containerd.runtimes.runc.privileged_without_host_devices_all_devices_allowed = true\n",
        NO_CRI,
        NO_CRI,
    ),
    "io_type": (OLD + RUNC + 'containerd.runtimes.runc.io_type = "pipe"\n', UNREAD, NO_CRI),
    "mirrors and hosts": (OLD + HOSTS + MIRRORS, NO_CRI, NO_CRI),
    "tls and hosts": (OLD + HOSTS + TLS, NO_CRI, UNREAD),
    "no unit": (OLD + 'image_pull_progress_timeout = "30"\n', NO_CRI, NO_CRI),
    "quoted flag": (OLD + 'enable_selinux = "true"\n', STOPS, STOPS),
    "number for text": (OLD + "stream_server_port = 0\n", STOPS, STOPS),
    "capitals": (OLD + "MAX_CONCURRENT_DOWNLOADS = 4321\n", "", UNREAD),
    "mixed case": (OLD + "Max_Concurrent_Downloads = 4321\n", UNREAD, UNREAD),
    "mixed case in version 3": (f'{V3}[{CRI}]\nStream_Idle_Timeout = "30"\n', STOPS, NO_CRI),
    "misspelt key": (OLD + "max_concurrent_download = 4321\n", UNREAD, UNREAD),
    "key in the wrong table": (OLD + RUNC + 'snapshotter = "4321"\n', UNREAD, UNREAD),
    "key without its table": (OLD + 'default_runtime_name = "nvidia"\n', NO_CRI, UNREAD),
    "misspelt table": (f'{V2}[plugin."io.containerd.grpc.v1.cri"]\nsandbox_image = "4321"\n', UNREAD, UNREAD),
    "short name": (f"{V2}[plugins.cri]\nmax_concurrent_downloads = 4321\n", STOPS, UNREAD),
    "short name disabled": (f'{V2}required_plugins = []\ndisabled_plugins = ["cri"]\n', STOPS, STOPS),
    "no version": (f"[{CRI}]\nmax_concurrent_downloads = 4321\n", UNREAD, UNREAD),
    "new name in version 2": (f"{V2}[{IMAGES}]\nmax_concurrent_downloads = 4321\n", UNREAD, ""),
    "version 3": (f"{V3}[{RUNTIME}]\n{RUNC}[{IMAGES}]\n{HOSTS}", STOPS, ""),
    "version 4": ("version = 4\n", STOPS, STOPS),
    "old name in version 3": (f"{V3}[{CRI}]\nmax_concurrent_downloads = 4321\n", STOPS, UNREAD),
    "both bin keys": (f'{V3}[{RUNTIME}.cni]\nbin_dir = "/a"\nbin_dirs = ["/b"]\n', STOPS, NO_CRI),
}
