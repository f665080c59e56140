"""Build, sign, test and publish systemd system extensions. docs/reference/api.md describes this API.

Only the names exported here are public. Each is imported at its first use, so that start-up stays quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from sysextctl.base.about import VERSION

__version__ = VERSION

# To export a name, add it in both places.
if TYPE_CHECKING:
    from sysextctl.api.boot import boot as boot
    from sysextctl.api.boot import boot_test as boot_test
    from sysextctl.api.build import build as build
    from sysextctl.api.build import lock as lock
    from sysextctl.api.cache import CacheContents as CacheContents
    from sysextctl.api.cache import CachedFile as CachedFile
    from sysextctl.api.cache import cache_fill as cache_fill
    from sysextctl.api.cache import cache_prune as cache_prune
    from sysextctl.api.cache import cache_show as cache_show
    from sysextctl.api.check import check as check
    from sysextctl.api.cluster import render_capi as render_capi
    from sysextctl.api.cluster import render_clusterclass as render_clusterclass
    from sysextctl.api.cluster import render_gardener as render_gardener
    from sysextctl.api.contents import diff as diff
    from sysextctl.api.contents import find as find
    from sysextctl.api.contents import inspect as inspect
    from sysextctl.api.keys import Signed as Signed
    from sysextctl.api.keys import keygen as keygen
    from sysextctl.api.keys import retire_keys as retire_keys
    from sysextctl.api.keys import sign as sign
    from sysextctl.api.matrix import missing_images as missing_images
    from sysextctl.api.new import NewRecipe as NewRecipe
    from sysextctl.api.new import new_recipe as new_recipe
    from sysextctl.api.project import RecipeSummary as RecipeSummary
    from sysextctl.api.project import init as init
    from sysextctl.api.project import list_recipes as list_recipes
    from sysextctl.api.project import schema as schema
    from sysextctl.api.publishing import Publication as Publication
    from sysextctl.api.publishing import PublishedImage as PublishedImage
    from sysextctl.api.publishing import promote_images as promote_images
    from sysextctl.api.publishing import publish_images as publish_images
    from sysextctl.api.publishing import republish as republish
    from sysextctl.api.publishing import withdraw_images as withdraw_images
    from sysextctl.api.rebuild import Rebuilt as Rebuilt
    from sysextctl.api.rebuild import rebuild as rebuild
    from sysextctl.api.render import render_node as render_node
    from sysextctl.api.render import render_registries as render_registries
    from sysextctl.api.stores import StoredExtension as StoredExtension
    from sysextctl.api.stores import find_published as find_published
    from sysextctl.api.stores import list_store as list_store
    from sysextctl.api.stores import prune_store as prune_store
    from sysextctl.api.updates import list_versions as list_versions
    from sysextctl.api.updates import outdated as outdated
    from sysextctl.api.values import render_values as render_values
    from sysextctl.api.verify import Verified as Verified
    from sysextctl.api.verify import verify as verify
    from sysextctl.base.arch import Arch as Arch
    from sysextctl.base.errors import BuildError as BuildError
    from sysextctl.base.errors import DownloadError as DownloadError
    from sysextctl.base.errors import InputError as InputError
    from sysextctl.base.errors import SysextError as SysextError
    from sysextctl.base.errors import ToolError as ToolError
    from sysextctl.base.errors import VerificationError as VerificationError
    from sysextctl.base.progress import Progress as Progress
    from sysextctl.builder.checks.findings import CheckReport as CheckReport
    from sysextctl.builder.checks.findings import Finding as Finding
    from sysextctl.builder.pipeline import BuiltImage as BuiltImage
    from sysextctl.builder.resolve.changes import Change as Change
    from sysextctl.builder.resolve.changes import ComponentChange as ComponentChange
    from sysextctl.contents.comparison import Difference as Difference
    from sysextctl.contents.inventory import Inspection as Inspection
    from sysextctl.contents.sbom_query import PackageMatch as PackageMatch
    from sysextctl.node.plan import NodeOptions as NodeOptions
    from sysextctl.release.gate import PublishError as PublishError
    from sysextctl.release.index import Image as Image
    from sysextctl.release.index import Pruned as Pruned
    from sysextctl.signing.folder import GeneratedKeys as GeneratedKeys
    from sysextctl.vm.guest import BootError as BootError
    from sysextctl.vm.guest import Guest as Guest
    from sysextctl.vm.options import GuestOptions as GuestOptions
    from sysextctl.vm.report import BootReport as BootReport
    from sysextctl.workspace.building import LockedDownload as LockedDownload
    from sysextctl.workspace.building import LockResult as LockResult
    from sysextctl.workspace.matrix import MissingImage as MissingImage
    from sysextctl.workspace.settings import Settings as Settings
    from sysextctl.workspace.updates import Currency as Currency
    from sysextctl.workspace.updates import UpdateStatus as UpdateStatus
    from sysextctl.workspace.updates import UpstreamVersion as UpstreamVersion

_EXPORTS = {
    "api.check": "check",
    "api.contents": "diff find inspect",
    "builder.checks.findings": "CheckReport Finding",
    "contents.comparison": "Difference",
    "contents.inventory": "Inspection",
    "contents.sbom_query": "PackageMatch",
    "api.boot": "boot boot_test",
    "vm.options": "GuestOptions",
    "vm.guest": "BootError Guest",
    "vm.report": "BootReport",
    "api.build": "build lock",
    "workspace.building": "LockResult LockedDownload",
    "api.keys": "Signed keygen retire_keys sign",
    "api.cache": "CacheContents CachedFile cache_fill cache_prune cache_show",
    "api.new": "NewRecipe new_recipe",
    "api.updates": "list_versions outdated",
    "workspace.updates": "Currency UpdateStatus UpstreamVersion",
    "builder.resolve.changes": "Change ComponentChange",
    "api.project": "RecipeSummary init list_recipes schema",
    "api.matrix": "missing_images",
    "workspace.matrix": "MissingImage",
    "api.publishing": "Publication PublishedImage promote_images publish_images republish withdraw_images",
    "api.stores": "StoredExtension find_published list_store prune_store",
    "release.gate": "PublishError",
    "api.rebuild": "Rebuilt rebuild",
    "api.verify": "Verified verify",
    "builder.pipeline": "BuiltImage",
    "signing.folder": "GeneratedKeys",
    "api.cluster": "render_capi render_clusterclass render_gardener",
    "api.render": "render_node render_registries",
    "api.values": "render_values",
    "workspace.settings": "Settings",
    "base.arch": "Arch",
    "release.index": "Image Pruned",
    "base.errors": "BuildError DownloadError InputError SysextError ToolError VerificationError",
    "base.progress": "Progress",
    "node.plan": "NodeOptions",
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'sysextctl' has no attribute '{name}'")
        return getattr(import_module(f"sysextctl.{_MODULE_OF[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
