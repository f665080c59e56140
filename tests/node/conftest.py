from tests.node.updating import provision, store  # noqa: F401
from tests.support.node_fixtures import machine, rig, signer  # noqa: F401
