"""Finds the kubeadm bootstrap configs in a team's template, and the machines that use each."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from sysextctl.base.errors import InputError, Place
from sysextctl.base.yamlfile import Node
from sysextctl.cluster.splice import Editor, Steps, child, read_documents, text_at
from sysextctl.project.pools import Role

# Where each kind keeps its KubeadmConfigSpec.
SPEC_OF = {
    "KubeadmControlPlane": ("spec", "kubeadmConfigSpec"),
    "KubeadmControlPlaneTemplate": ("spec", "template", "spec", "kubeadmConfigSpec"),
    "KubeadmConfigTemplate": ("spec", "template", "spec"),
    "KubeadmConfig": ("spec",),
}
ADDITIONAL_CONFIG = ("ignition", "containerLinuxConfig", "additionalConfig")
API_VERSIONS = ("v1beta2", "v1beta1")

_MACHINE_SPEC_OF = {
    "MachineDeployment": ("spec", "template", "spec"),
    "MachineSet": ("spec", "template", "spec"),
    "MachinePool": ("spec", "template", "spec"),
    "Machine": ("spec",),
}


@dataclass(frozen=True)
class Object:
    """Holds a Kubernetes object, and the way to it in its file."""

    steps: Steps
    node: Node

    @property
    def kind(self) -> str:
        return text_at(self.node, "kind")

    @property
    def name(self) -> str:
        return text_at(self.node, "metadata", "name")

    @property
    def label(self) -> str:
        return f"{self.kind} {self.name}"

    def version(self) -> str:
        """Return the version of Cluster API that it is for. Raises InputError for an unsupported one."""
        version = text_at(self.node, "apiVersion").partition("/")[2]
        if version not in API_VERSIONS:
            cause = f"{self.label} has the API version '{version}'"
            remedy = f"convert it to {' or '.join(API_VERSIONS)}"
            raise InputError(cause, place=self.node.place.at("apiVersion"), remedy=remedy)
        return version

    def shares_namespace(self, other: "Object") -> bool:
        """Return whether both may be in one namespace. An object that names none fits any."""
        names = {text_at(each.node, "metadata", "namespace") for each in (self, other)}
        return len(names - {""}) < 2


@dataclass(frozen=True)
class Hardware:
    """Describes an infrastructure provider's machine, machine template or pool."""

    kind: str
    place: Place
    specs: tuple[Node | None, ...] = ()
    """A machine's spec in each form that patches give it. There is none if the object is in another file."""

    @property
    def provider(self) -> str:
        return self.kind.partition("Machine")[0]


def machine_spec(kind: str, node: Node | None) -> Node | None:
    """Return the part of an infrastructure provider's object that describes one machine."""
    spec = child(node, "spec", "template", "spec") if kind.endswith("Template") else child(node, "spec")
    if kind.startswith("AzureMachinePool"):
        return child(spec, "template")
    launch = child(spec, "awsLaunchTemplate")
    if spec and launch and isinstance(spec.value, dict) and isinstance(launch.value, dict):
        return Node(spec.value | launch.value, spec.place)
    return spec


@dataclass(frozen=True)
class Bootstrap:
    """Describes an object that holds a KubeadmConfigSpec."""

    object: Object
    spec: Node | None
    """In a class, as its patches leave it."""
    config: str
    """Its additionalConfig."""
    config_start: Place
    """What to call the lines of `config`: a file name, and the number of the first."""
    hardware: tuple[Hardware, ...] = ()
    variants: tuple[Node | None, ...] = ()
    """The spec as each of the class's other conditional patches would change it."""
    is_optional: bool = False
    """Whether a conditional patch gives this spec, so that a variant may never occur."""

    @property
    def is_controller(self) -> bool:
        return self.object.kind.startswith("KubeadmControlPlane")

    @property
    def role(self) -> Role:
        return "controller" if self.is_controller else "worker"

    @property
    def is_ignition(self) -> bool:
        return bool(re.fullmatch(r"ignition|\$\{\w+:?[-=]ignition\}", text_at(self.spec, "format")))

    def place(self, *steps: str) -> Place:
        """Return the place of a key within the KubeadmConfigSpec."""
        return (self.spec.place if self.spec else self.object.node.place).at(*steps)


class Template:
    """Reads a file of Cluster API objects, with or without clusterctl's variables."""

    def __init__(self, text: str, name: str) -> None:
        self.text, self.name = text, name
        self.lines = re.findall("[^\n\x85\u2028\u2029]*.?", text, re.DOTALL)  # as YAML counts them
        self.documents = read_documents(text, name)
        self.objects = list(self._objects())
        self._by_name: dict[tuple[str, str], list[Object]] = {}
        for each in self.objects:
            self._by_name.setdefault((each.kind, each.name), []).append(each)

    @cached_property
    def provider(self) -> str:
        """Return the provider to assume for a config whose machines are not in the file, or ""."""
        found = re.search(r"\bkind: ['\"]?(Azure|OpenStack)(Machine|Cluster)", self.text)
        return found[1] if found else ""

    def of_kind(self, *kinds: str) -> list[Object]:
        """Return the objects of these kinds, in the file's order."""
        return [each for each in self.objects if each.kind in kinds]

    def referred_to(self, reference: Node | None, owner: Object) -> Object | None:
        """Return the object that a reference in `owner` names, if it is in the file."""
        named = self._by_name.get((text_at(reference, "kind"), text_at(reference, "name")), ())
        return next((each for each in named if each.shares_namespace(owner)), None)

    def starts_block(self, key: Place) -> bool:
        """Return whether the value at this place is a `|` block, whose lines are the file's next."""
        return bool(re.search(r"(^|:\s)\s*\|", "".join(self.lines[key.line - 1 : key.line])))

    def bootstrap(self, holder: Object, patched: Node | None = None) -> Bootstrap:
        """Return the bootstrap config of an object, or of its patched form.

        Raises InputError for an unknown API version, or an additionalConfig that is not text.
        """
        holder.version()
        spec = child(patched or holder.node, *SPEC_OF[holder.kind])
        config = child(spec, *ADDITIONAL_CONFIG)
        if config and not isinstance(config.value, str):
            remedy = "write `additionalConfig: |` above the config"
            raise InputError("additionalConfig must be text", place=config.place, remedy=remedy)
        key = (spec or holder.node).place.at(*ADDITIONAL_CONFIG)
        start = Place(self.name, key.line + 1)
        if not self.starts_block(key):
            start = Place(f"{self.name}:{key.line}: additionalConfig", 1)
        return Bootstrap(holder, spec, text_at(config), start, tuple(self._hardware(holder)))

    def users_of(self, holder: Object) -> list[tuple[Object, Node | None]]:
        """Return the objects whose machines boot with this config, each with its Kubernetes version."""
        if holder.kind.startswith("KubeadmControlPlane"):
            return [(holder, child(holder.node, "spec", "version"))]
        users = self._users.get((holder.kind, holder.name), ())
        return [(user, child(spec, "version")) for user, spec in users if user.shares_namespace(holder)]

    @cached_property
    def _users(self) -> dict[tuple[str, ...], list[tuple[Object, Node | None]]]:
        users: dict[tuple[str, ...], list[tuple[Object, Node | None]]] = {}
        for user in self.of_kind(*_MACHINE_SPEC_OF):
            spec = child(user.node, *_MACHINE_SPEC_OF[user.kind])
            named = tuple(text_at(spec, "bootstrap", "configRef", key) for key in ("kind", "name"))
            users.setdefault(named, []).append((user, spec))
        return users

    def _hardware(self, holder: Object) -> Iterator[Hardware]:
        for user, _ in self.users_of(holder):
            spec = child(user.node, *_MACHINE_SPEC_OF.get(user.kind, ("spec", "machineTemplate")))
            reference = child(spec, "infrastructureRef") or child(spec, "spec", "infrastructureRef")
            kind = text_at(reference, "kind")
            if found := self.referred_to(reference, user):
                yield Hardware(kind, found.node.place, (machine_spec(kind, found.node),))
            elif reference:
                yield Hardware(kind, reference.place)

    def _objects(self) -> Iterator[Object]:
        for number, document in enumerate(self.documents):
            if (items := _items(document)) is not None:
                yield from (Object((number, "items", n), item) for n, item in enumerate(items))
            else:
                yield Object((number,), document)


class TemplateEditor:
    """Edits each object of a template apart from the others, so that an edit parses only that object."""

    def __init__(self, template: Template) -> None:
        lines = template.lines
        starts = {1, *(number for number, line in enumerate(lines, 1) if re.match(r"---\s|%", line))}
        self._split_lists = set()
        if not re.search(r"[\s\[,]&\w", template.text):  # an anchor may join one item to another
            for number, document in enumerate(template.documents):
                items = document.place.at("items").children.values() if _items(document) else ()
                if items and all(re.match(r" *- +\w", lines[item.line - 1]) for item in items):
                    starts |= {place.line for place in (*items, *document.place.children.values())}
                    self._split_lists.add(number)
        self._starts = sorted(starts)
        self._parts = ["".join(lines[a - 1 : b - 1]) for a, b in pairwise([*self._starts, len(lines) + 1])]
        self._editors: dict[int, Editor] = {}

    @property
    def text(self) -> str:
        last = len(self._parts) - 1
        editors = {last: Editor(self._parts[last], Place())} | self._editors  # it ends the last line
        return "".join(editors[n].text if n in editors else part for n, part in enumerate(self._parts))

    def open(self, target: Object, place: Place) -> tuple[Editor, Steps]:
        """Return the editor of an object, and the way to the object in it. Its errors point to `place`."""
        number = bisect_right(self._starts, target.node.place.line) - 1
        editor = self._editors.setdefault(number, Editor(self._parts[number], place))
        editor.place = place
        return editor, (0, 0) if target.steps[0] in self._split_lists else (0, *target.steps[1:])


def _items(document: Node) -> list[Node] | None:
    """Return the objects in a List, as `kubectl get -o yaml` prints one, or None for another document."""
    items = child(document, "items") if text_at(document, "kind").endswith("List") else None
    return items.value if items and isinstance(items.value, list) else None
