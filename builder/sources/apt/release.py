"""Decides whether an `InRelease` file may be trusted, and reads which indexes it vouches for. No I/O."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from sysextctl.base.errors import VerificationError
from sysextctl.builder.sources.apt.control import parse_fields
from sysextctl.signing.clearsigned import ArchiveKeys

_LISTED_FILE = re.compile(r"^\s*([0-9a-fA-F]{64})\s+[0-9]+\s+(\S+)\s*$", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class Release:
    """Holds what the signed text of an `InRelease` file says."""

    codename: str
    suite: str
    date: datetime
    by_hash: bool
    files: dict[str, str]  # the SHA-256, by path
    signer: str


def verify_release(data: bytes, keys: ArchiveKeys, now: datetime, place: str) -> Release:
    """Return a release, of which only the signed text is read.

    Raises VerificationError if no trusted key has signed it, or it has expired.
    """
    text, signer = keys.verify(data, place)
    fields = parse_fields(text.decode(errors="replace"))
    if "valid-until" in fields and (end := _time(fields, "valid-until", place)) < now:
        raise VerificationError(
            f"this release expired on {end:%Y-%m-%d at %H:%M} UTC, so it may lack security fixes",
            place=place,
            remedy="use a mirror that is up to date, and check this machine's clock",
        )
    listed = _LISTED_FILE.findall(fields.get("sha256", ""))
    return Release(
        codename=fields.get("codename", ""),
        suite=fields.get("suite", ""),
        date=_time(fields, "date", place),
        by_hash=fields.get("acquire-by-hash", "").lower() == "yes",
        files={path: digest.lower() for digest, path in listed},
        signer=signer,
    )


def _time(fields: dict[str, str], name: str, place: str) -> datetime:
    try:
        time = parsedate_to_datetime(fields.get(name, ""))
    except ValueError:
        cause = f"its field {name.title()} is missing or is not a date"
        raise VerificationError(cause, place=place, remedy="tell the archive's maintainers") from None
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
