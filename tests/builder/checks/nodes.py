"""Judges a node that is made of values: no image is packed, and no project is read."""

import io

from sysextctl.base.arch import Arch
from sysextctl.builder.checks.config import Config
from sysextctl.builder.checks.run import check_image
from sysextctl.builder.checks.subject import ImageSet, Node, Subject
from sysextctl.hosts.profile import load_profile
from sysextctl.image.tree import Entry, Tree


def tree(files):
    """A tree of {path: text}. `-> target` is a link, and a script or an ELF file is executable."""
    entries = []
    for path, text in files.items():
        data = text.encode() if isinstance(text, str) else text
        if data.startswith(b"-> "):
            entries.append(Entry(path=path, kind="link", target=text[3:]))
        else:
            mode = 0o755 if data.startswith((b"#!", b"\x7fELF")) else 0o644
            entries.append(Entry(path=path, mode=mode, size=len(data), opener=lambda d=data: io.BytesIO(d)))
    return Tree(entries)


def image(files, name="demo", **more):
    release = {
        f"/usr/lib/extension-release.d/extension-release.{name}": "ID=_any\nEXTENSION_RELOAD_MANAGER=1\n"
    }
    return Subject(name=name, tree=tree(release | files), architecture=Arch.X86_64, **more)


def config(files, **more):
    return Subject(name="", tree=tree(files), architecture=Arch.X86_64, config=Config(**more))


def node(subject, *others, host="flatcar-stable"):
    images = ImageSet([subject, *others])
    return Node(subject, load_profile(host, Arch.X86_64), images.related(subject), images)


def findings(*subjects, host="flatcar-stable"):
    """What is found in the images and the config of one node, without the note that a profile is partial."""
    images, profile = ImageSet(subjects), load_profile(host, Arch.X86_64)
    found = [finding for subject in subjects for finding in check_image(subject, profile, images)]
    return [finding for finding in found if finding.path or finding.rule != "host-file"]
