"""Gets the images onto a node: by Ignition against a hash, or by a unit against a signature."""

from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError
from sysextctl.node.model import (
    OWN_FOLDER,
    Entry,
    File,
    Ignition,
    Link,
    NodeConfig,
    Resource,
    Security,
    Tls,
    Unit,
    Verification,
)
from sysextctl.node.plan import Choice, NodePlan
from sysextctl.node.scripts import embed
from sysextctl.release.index import version_label
from sysextctl.release.transfers import active_link, store_folder

FETCH_UNIT = "sysextctl-fetch.service"
FETCH_SCRIPT = f"{OWN_FOLDER}/fetch.sh"
KEYS_SCRIPT = f"{OWN_FOLDER}/keys.sh"
KEYRING_PATH = "/etc/systemd/import-pubring.gpg"
CA_PATH = f"{OWN_FOLDER}/ca.pem"
MINOR_MARK = "@MINOR@"  # in a transfer, until the fetch script knows what a variable stood for


def image_config(plan: NodePlan, *, units_only: bool = False) -> NodeConfig:
    """Return the entries that download, verify and activate the node's images.

    With `units_only`, only files with contents and units are used, even to check hashes. Raises InputError if
    Ignition would have to check the hashes of two architectures.
    """
    place = plan.project.place
    by_unit = bool(plan.choices) and (units_only or plan.pin == "signature")
    items: list[Entry | Unit] = []
    if plan.keyring:
        items.append(File.of(KEYRING_PATH, plan.keyring, place.at("keyring")))
    if plan.ca and (by_unit or plan.keyring):
        items.append(File.of(CA_PATH, plan.ca, place.at("node", "caFile")))
    items += _fetch_unit(plan, units_only) if by_unit else _downloads(plan)
    if units_only:
        return NodeConfig.of(items)
    for choice in plan.choices:
        for name in choice.image.replaces:
            items.append(Link(path=active_link(name), target="/dev/null", overwrite=True, place=choice.place))
    config = NodeConfig.of(items)
    authorities = (Resource.of(plan.ca, place.at("node", "caFile")),) if plan.ca else ()
    ignition = Ignition(security=Security(tls=Tls(certificate_authorities=authorities)))
    return NodeConfig(ignition=ignition, storage=config.storage, systemd=config.systemd)


def _downloads(plan: NodePlan) -> list[Entry | Unit]:
    if plan.choices and len(plan.architectures) > 1:
        raise InputError(
            "a hash fits one architecture, but this config is for two",
            remedy=f"choose with --arch {Arch.X86_64} or --arch {Arch.ARM64}; --pin signature serves both",
        )
    items: list[Entry | Unit] = []
    for choice in plan.choices:
        image, place = choice.image, choice.place
        path = f"{store_folder(image.name)}/{image.file}"
        contents = Resource(
            source=plan.url_of(image),
            verification=Verification(hash=f"sha512-{image.sha512}"),
            place=place,
        )
        items.append(File(path=path, overwrite=True, mode=0o644, contents=contents, place=place))
        items.append(Link(path=active_link(image.name), target=path, overwrite=True, place=place))
    return items


def _fetch_unit(plan: NodePlan, units_only: bool) -> list[Entry | Unit]:
    wanted = " ".join(f"{choice.name}={_wanted(choice, plan)}" for choice in plan.choices)
    # The fetch waits for an absent store without end, so it holds back Gardener's kubelet only if it must.
    kubelet = " kubelet.service" if not units_only or any(map(_serves_the_kubelet, plan.choices)) else ""
    unit = (
        "[Unit]\n"
        "Description=Fetch, verify and merge system extensions\n"
        "Wants=network-online.target\n"
        "After=network-online.target systemd-sysext.service\n"
        f"Before=kubeadm.service{kubelet}\n"
        "[Service]\n"
        "Type=oneshot\n"
        "RemainAfterExit=yes\n"
        f"ExecStart=/bin/bash {FETCH_SCRIPT} {wanted}\n"
        "[Install]\n"
        "WantedBy=multi-user.target\n"
        "RequiredBy=kubeadm.service\n"
    )
    place = plan.project.place.at("extensions")
    return [
        File.of(FETCH_SCRIPT, _fetch_script(plan, units_only), place),
        Unit(name=FETCH_UNIT, enabled=True, contents=unit, place=place),
    ]


def _serves_the_kubelet(choice: Choice) -> bool:
    """Return whether the extension supplies the kubelet, or takes the place of Flatcar's containerd."""
    return (
        choice.name in ("kubernetes", "containerd")
        or "containerd-flatcar" in choice.image.replaces
        or not {"kubelet.service", "containerd.service"}.isdisjoint(choice.image.start)
    )


def _wanted(choice: Choice, plan: NodePlan) -> str:
    """Return the version to fetch. It names a pinned revision, so that a running node takes a new one."""
    revisions = {image.revision for image in choice.images.values()}
    pinned = plan.pin == "hash" and len(revisions) == 1
    return version_label("", choice.version, revisions.pop() if pinned else 0)


def _fetch_script(plan: NodePlan, units_only: bool) -> str:
    """Return fetch.sh with its arguments, which the top of that file describes."""
    images = [image for choice in plan.choices for image in choice.images.values()]
    sums = [f"{image.sha256}  {image.file}" for image in images] if plan.pin == "hash" else []
    has_mark = plan.project.node.updates == "patch" and any(choice.is_variable for choice in plan.choices)
    replaced = [name for choice in plan.choices for name in choice.image.replaces] if units_only else []
    started = dict.fromkeys(unit for choice in plan.choices for unit in choice.image.start)
    return embed(
        "fetch.sh",
        plan.url,
        CA_PATH if plan.ca else "",
        "\n".join(sums),
        "yes" if has_mark else "",
        " ".join(replaced),
        "restart" if units_only else "start",  # such a node already runs, perhaps on what is now covered
        " ".join(started),
        takes_more=True,
    )
