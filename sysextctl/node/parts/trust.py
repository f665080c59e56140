"""Sets what a node trusts: verity certificates, the signed-only policy, and keys learnt from the store.

docs/guides/signing.md describes each.
"""

from sysextctl.base.errors import InputError
from sysextctl.base.progress import Progress
from sysextctl.node.model import File, NodeConfig
from sysextctl.node.parts.images import CA_PATH, KEYS_SCRIPT
from sysextctl.node.plan import NodePlan
from sysextctl.node.scripts import embed
from sysextctl.release.manifest import certificate_file

CERTIFICATES = "/etc/verity.d"
POLICY_DROP_IN = "/etc/systemd/system/systemd-sysext.service.d/50-signed-only.conf"
POLICY_CONFIG = "/etc/systemd/sysext.conf.d/50-signed-only.conf"

_SIGNED = "root=signed+absent:usr=signed+absent"
# This binds the merge in the initrd of Flatcar 4628 and later. systemd 255 and 257 need the drop-in.
_CONFIG = f"[SysExt]\nImagePolicy={_SIGNED}\n"
_REFRESH = f"systemd-sysext refresh --image-policy={_SIGNED}"
# One refused image fails the whole merge, and the initrd links the OEM image anew at each boot. Where Flatcar
# signs its own images they are GPT disks, and may stay.
_REMOVE_UNSIGNED = (
    "cd /etc/extensions && for f in docker-flatcar.raw containerd-flatcar.raw oem-*.raw; "
    'do [ -c "$f" ] || head -c8k "$f" 2>/dev/null | grep -q "EFI PART" || rm -f "$f"; done'
)
_POLICY = f"""\
[Service]
ExecStartPre=/bin/sh -c '{_REMOVE_UNSIGNED}'
ExecStart=
ExecStart={_REFRESH}
ExecReload=
ExecReload={_REFRESH}
"""


def trust_config(plan: NodePlan, progress: Progress) -> NodeConfig:
    """Return the verity certificates, the script that follows key handovers, and the image policy.

    Raises InputError if `signedOnly` is set and an image is not signed.
    """
    project, files = plan.project, {}
    policy_place = project.place.at("node", "signedOnly")
    for choice in plan.choices:
        for image in choice.images.values():
            if image.verity and (certificate := image.verity.certificate):
                path = f"{CERTIFICATES}/{certificate_file(certificate)}"
                files[path] = File.of(path, certificate, choice.place)
            elif project.node.signed_only:
                raise InputError(
                    f"{image.file} is not a signed verity image, so this node would merge nothing",
                    place=policy_place,
                    remedy="set `format: verity`, and build with --keys or run `sysextctl sign`",
                )
            elif image.awaits_signature:
                progress.warn(
                    f"{image.file} is not signed yet; signing changes its hash, so render after that"
                )
    if plan.keyring:
        script = embed("keys.sh", plan.url, CA_PATH if plan.ca else "", takes_more=True)
        files[KEYS_SCRIPT] = File.of(KEYS_SCRIPT, script, project.place.at("keyring"))
    if project.node.signed_only:
        progress.warn(
            f"{policy_place}: signedOnly turns off Flatcar's own unsigned extensions: Docker, containerd and "
            "the OEM tools, such as the agent that Azure needs to finish provisioning. They are unsigned on "
            "Stable and LTS"
        )
        files[POLICY_DROP_IN] = File.of(POLICY_DROP_IN, _POLICY, policy_place)
        files[POLICY_CONFIG] = File.of(POLICY_CONFIG, _CONFIG, policy_place)
    return NodeConfig.of(files.values())
