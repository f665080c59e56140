"""Decides which of the project's pools each group of machines belongs to."""

from collections.abc import Sequence
from typing import NamedTuple

from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError
from sysextctl.cluster.nodes import Fleet
from sysextctl.cluster.template import Bootstrap
from sysextctl.project.pools import Role


class Group(NamedTuple):
    """Holds a group of machines as the user named it, with an architecture, a pool or neither."""

    name: str
    architecture: Arch | None = None
    pool: str | None = None
    is_machine_pool: bool = False


def is_named(full: str, name: str) -> bool:
    """Return whether `name` is an object's name or its ending, as `md-0` is of `${CLUSTER_NAME}-md-0`."""
    return full == name or full.endswith(f"-{name}")


def pool_of_group(fleet: Fleet, role: Role, name: str, given: Group | None) -> str | None:
    """Return a group's pool: the one it was given, else the one it is named after, else its role's default.

    Raises InputError if the group was given another architecture than that pool has.
    """
    if given and given.pool:
        return given.pool
    namesakes = [pool for pool in fleet.of_role(role) if is_named(name, pool)]
    pool = max(namesakes, key=len) if namesakes else fleet.default_pool(role)
    if pool and given and given.architecture:
        nodes = fleet.pools[pool]
        if nodes.architecture not in (None, given.architecture):
            raise InputError(
                f"{given.name} is to run on {given.architecture}, but its pool {pool} is for "
                f"{nodes.architecture}",
                place=nodes.project.place.at("pools", pool, "architecture"),
                remedy=f"give it another pool, with {given.name}=POOL",
            )
    return pool


def pool_of_config(
    fleet: Fleet, bootstrap: Bootstrap, users: Sequence[str], groups: Sequence[Group]
) -> str | None:
    """Return the one pool of the groups named `users`, which boot with this config.

    A config without users goes by its own name. Raises InputError if their pools differ.
    """
    holder, by_pool = bootstrap.object, {}
    for name in users or [holder.name]:
        given = _closest(name, groups) or _closest(holder.name, groups)
        by_pool[pool_of_group(fleet, bootstrap.role, name, given)] = name
    if len(by_pool) > 1:
        which = " and ".join(f"{name} ({pool or 'no pool'})" for pool, name in by_pool.items())
        raise InputError(
            f"{which} share {holder.label}, which can serve only one pool",
            place=holder.node.place,
            remedy="give each pool a bootstrap template of its own",
        )
    return next(iter(by_pool))


def _closest(full: str, groups: Sequence[Group]) -> Group | None:
    """Return the group that spells most of a name, so that `big-gpu` is not taken for `gpu`."""
    fitting = [group for group in groups if is_named(full, group.name)]
    return max(fitting, key=lambda group: len(group.name), default=None)
