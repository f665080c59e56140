"""Makes keys, and signs an output folder."""

from pathlib import Path

from sysextctl.release.sign_output import Signed as Signed
from sysextctl.release.sign_output import sign_output
from sysextctl.signing.folder import GeneratedKeys, generate_keys, retire_former_keys
from sysextctl.workspace.keys import Keys
from sysextctl.workspace.settings import Settings, StrPath


def keygen(
    folder: StrPath,
    *,
    name: str = "sysextctl",
    passphrase: str | None = None,
    gpg_key: str | None = None,
    rotate_from: StrPath | None = None,
    sign_command: str | None = None,
    public_key: StrPath | None = None,
) -> GeneratedKeys:
    """Write openpgp.key, openpgp.gpg, verity.key and verity.crt.

    With `gpg_key`, that key of gpg's takes the place of openpgp.key. With `sign_command`, which signs with
    the secret half of `public_key` in a KMS or HSM, no secret key is written. With `rotate_from`, the key of
    that folder signs a handover, which leads nodes to the new one. Raises InputError rather than overwrite a
    key, and ToolError if the command fails.
    """
    return generate_keys(
        Path(folder),
        name,
        passphrase,
        gpg_key=gpg_key,
        rotate_from=Path(rotate_from) if rotate_from else None,
        sign_command=sign_command,
        public_key=Path(public_key) if public_key else None,
    )


def retire_keys(folder: StrPath, *, passphrase: str | None = None) -> list[str]:
    """Have nodes stop trusting the keys that this folder's key replaced, and return their fingerprints.

    Raises InputError if the folder's key is unusable or replaced none.
    """
    return retire_former_keys(Path(folder), passphrase)


def sign(
    out: StrPath,
    settings: Settings | None = None,
    *,
    keys: StrPath | None = None,
    passphrase: str | None = None,
    gpg_key: str | None = None,
) -> list[Signed]:
    """Sign each unsigned verity image and each manifest in `out`.

    Raises InputError for a missing folder or key, and VerificationError if a file does not match its index
    or a verity certificate is not ours. Raises PublishError for a store that has gone back. Nothing is
    changed then.
    """
    settings = settings or Settings()
    project = settings.load_project(required=False)
    signing = Keys(project=project, folder=keys, passphrase=passphrase, gpg_key=gpg_key)
    return sign_output(Path(out), signing.signer(), signing.verity_key(), settings.progress)
