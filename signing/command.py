"""Runs the user's sign command, for an RSA key that stays in a KMS or HSM."""

import re
import threading
from dataclasses import dataclass, field

from sysextctl.base import process
from sysextctl.base.errors import InputError, ToolError

SIGN_COMMAND_VARIABLE = "SYSEXTCTL_SIGN_COMMAND"

_SECONDS = 300  # time for a person to type a PIN and touch a token
_ONE_AT_A_TIME = threading.Lock()  # a token may allow one session only
# The text goes through the environment, so that no message shows a PIN that is written in it.
_SHELL = ("/bin/sh", "-c", f'eval "${SIGN_COMMAND_VARIABLE}"')
_PIN_IN_URI = re.compile(r"(?<=pin-value=)[^;&\s]+")  # openssl prints the whole PKCS#11 URI when it fails


@dataclass(frozen=True)
class SignCommand:
    """Holds a shell command that reads a SHA-256 digest and writes its raw PKCS#1 v1.5 signature."""

    text: str = field(repr=False)
    place: object

    def __post_init__(self) -> None:
        if not self.text.strip() or "\0" in self.text:
            remedy = "write a shell command that reads a digest and writes its signature"
            raise InputError("the sign command is empty, or is not text", place=self.place, remedy=remedy)

    def run(self, digest: bytes) -> tuple[bytes, list[str]]:
        """Return the command's output, unverified, and the last lines of its stderr. Raises ToolError."""
        env = {SIGN_COMMAND_VARIABLE: self.text}
        with _ONE_AT_A_TIME:
            try:
                done = process.run(_SHELL, timeout=_SECONDS, stdin=digest, env=env, check=False)
            except ToolError as error:
                raise ToolError(f"the sign command failed: {error.cause}", place=self.place) from None
        said = _PIN_IN_URI.sub("***", done.stderr.decode(errors="replace")).strip().splitlines()[-10:]
        if done.returncode:
            cause = "\n  ".join([f"the sign command exited with status {done.returncode}", *said])
            remedy = "try it by hand, with 32 bytes as its input"
            raise ToolError(cause, place=self.place, remedy=remedy)
        return done.stdout, said
