import pytest

from tests.provision.rig import Rig


@pytest.fixture(scope="session")
def signer(tmp_path_factory, tool):
    """A GnuPG key that is not ours to generate or read: the keyring, and a function that signs."""
    from pysequoia import SignatureMode, Tsk, sign

    key = Tsk.generate("test <test@example.org>")
    return bytes(key.extract_certificate()), lambda data: sign(
        key.signer(), data, mode=SignatureMode.DETACHED, armor=False
    )


@pytest.fixture
def rig(run, signer, tool):
    return Rig(run, *signer, tool("ignition-validate"))
