"""Defines a source's `signature:` key, which names who signs it. See docs/reference/provenance.md."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal

from sysextctl.base.errors import InputError
from sysextctl.base.fields import Digest
from sysextctl.base.models import Model, Parse, doc
from sysextctl.builder.recipe.options import parse_pattern
from sysextctl.builder.recipe.placeholders import fill


def _parse_fingerprint(text: str) -> str:
    digits = "".join(text.split()).upper().removeprefix("0X")
    if not re.fullmatch("[0-9A-F]{40}|[0-9A-F]{64}", digits):
        raise InputError(
            f"'{text}' is not a whole OpenPGP fingerprint",
            remedy="write all the digits that `gpg --show-keys` prints; a short key ID can be forged",
        )
    return digits


Fingerprint = Annotated[str, Parse(_parse_fingerprint), doc("The fingerprint of a primary key.")]


class OpenPgpSigner(Model, frozen=True, kw_only=True):
    """Names a detached OpenPGP signature."""

    url: Annotated[str, doc("The signature. By default the signed file's URL and .asc.")] | None = None
    keyring: Annotated[str, doc("A URL, or a file relative to the recipe, with the public keys.")]
    fingerprints: Annotated[tuple[Fingerprint, ...], doc("Only these keys of the keyring count.")]

    def __post_init__(self) -> None:
        if not self.fingerprints:
            raise InputError("no fingerprint is listed", remedy="list each key that may sign releases")


class CosignSigner(Model, frozen=True, kw_only=True):
    """Names a cosign signature: one by a key, or a keyless one by an identity."""

    url: Annotated[str, doc("The signature. By default the signed file's URL and .sig.")] | None = None
    certificate: Annotated[str, doc("By default the signed file's URL and .cert.")] | None = None
    bundle: Annotated[str, doc("The URL of a bundle, in place of those two.")] | None = None
    identity: Annotated[str, doc("Whom the certificate must name.")] | None = None
    identity_pattern: Annotated[str, doc("A regular expression for all of that name.")] | None = None
    issuer: Annotated[str, doc("The OpenID Connect issuer that must have vouched for it.")] | None = None
    repository: Annotated[str, doc("The OWNER/REPOSITORY whose GitHub workflow signed.")] | None = None
    key: Annotated[str, doc("A URL, or a file relative to the recipe, with a public key.")] | None = None
    fingerprint: Annotated[Digest, doc("The SHA-256 of that key in DER.")] | None = None

    def __post_init__(self) -> None:
        self._exclude("bundle", "url", "certificate")
        self._exclude("identity", "identity_pattern")
        self._exclude("key", "identity", "identity_pattern", "issuer", "repository", "certificate")
        if self.key and not (self.fingerprint or "").startswith("sha256:"):
            remedy = "add what `openssl pkey -pubin -in KEY -outform DER | sha256sum` prints"
            raise InputError("a 'key' needs its SHA-256 as 'fingerprint'", remedy=remedy)
        if not self.key and (
            self.fingerprint or not self.issuer or not (self.identity or self.identity_pattern)
        ):
            raise InputError("cosign needs 'identity' and 'issuer', or else 'key' and 'fingerprint'")
        if self.identity_pattern:
            parse_pattern(self.identity_pattern)

    def _exclude(self, given: str, *rivals: str) -> None:
        keys = dict(zip(self.__struct_fields__, self.__struct_encode_fields__, strict=True))
        for rival in rivals:
            if getattr(self, given) is not None and getattr(self, rival) is not None:
                cause = f"'{keys[given]}' and '{keys[rival]}' exclude each other"
                raise InputError(cause, place=self.place.at(keys[rival]), remedy="keep one of them")

    def identity_for(self, values: Mapping[str, str]) -> str:
        """Return the identity, or else its pattern, filled in. Raises InputError for a wrong placeholder."""
        if self.identity_pattern:
            literal = {name: re.escape(value) for name, value in values.items()}
            return f"^(?:{fill(self.identity_pattern, literal, self.place.at('identityPattern'))})$"
        return fill(self.identity or "", values, self.place.at("identity"))

    def signer_for(self, values: Mapping[str, str]) -> str:
        """Return what the lock records of the signer. Raises InputError for a wrong placeholder."""
        if self.fingerprint:
            return self.fingerprint
        return self.identity_for(values) + (f" for {self.repository}" if self.repository else "")


class UpstreamSigner(Model, frozen=True, kw_only=True):
    """Names upstream's own signature, which is checked when the download is locked."""

    over: Annotated[Literal["download", "checksums"], doc("Which file is signed.")] = "download"
    openpgp: OpenPgpSigner | None = None
    cosign: CosignSigner | None = None

    def __post_init__(self) -> None:
        if (self.openpgp is None) == (self.cosign is None):
            raise InputError("a signature needs exactly one of 'openpgp' and 'cosign'")
