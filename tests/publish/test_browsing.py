"""`ls`, `find --from` and the pages say what the signed indexes say."""

import json
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import urljoin

import pytest
import requests
import yaml
from msgspec.structs import replace

import sysextctl
from sysextctl.publish.page_html import extension_page
from sysextctl.release.index import Component, decode_index
from tests.publish.stores import file_of, write_recipe


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text, self.snippets = [], [], "", []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_endtag(self, tag):
        self.tags.append(f"/{tag}")

    def handle_data(self, data):
        self.text += data
        if self.tags[-1:] == ["pre"]:
            self.snippets.append(data)


@pytest.fixture
def served(built, keys, server):
    outs = [built("1.0.0", "1.0.1", "2.0.0-rc.1"), built("3.0.0", name="agent", arch="arm64")]
    sysextctl.publish_images(outs, "store", keys=keys)
    sysextctl.withdraw_images("store", "demo@1.0.1", keys=keys, recall=True)
    Path("sysext.yaml").write_text(f"keyring: {keys}/openpgp.gpg\n")
    server.folder = Path("store").absolute()
    return server


def test_ls_reads_no_image(served, run):
    rows = [line.split() for line in run("ls", served.url).stdout.splitlines()[1:]]
    assert [(*row[:3], row[-1]) for row in rows] == [
        ("agent", "3.0.0", "arm64", "offered"),
        ("demo", "1.0.0", "x86-64", "offered"),
        ("demo", "1.0.1", "x86-64", "recalled"),
        ("demo", "2.0.0-rc.1", "x86-64", "pre-release"),
    ]
    assert run("ls", served.url, "--json").stdout == run("ls", "store", "--json").stdout
    assert "no image in" in run("find", "runc", "--from", served.url).stderr
    assert [path for path, _ in served.requests if path.endswith(".raw")] == []
    (only,) = json.loads(run("ls", "store", "Agent", "--arch", "x86-64", "--json").stdout)["extensions"]
    assert (only["name"], only["images"]) == ("agent", [])


def test_a_url_says_how_far_its_answer_goes(served, run, keys):
    Path("store/index.html").unlink()
    assert "no extension was found" in run("ls", served.url, status=2).stderr
    Path("sysext.yaml").write_text(
        f"keyring: {keys}/openpgp.gpg\nextensions: {{demo: 1.0.0, other: 1.0.0}}\n"
    )
    said = run("find", "runc", "--from", served.url).stderr
    assert "covers only demo" in said and "does not hold other" in said


@pytest.mark.parametrize("command", [("ls",), ("find", "runc", "--from")])
def test_nothing_is_answered_without_a_good_signature(served, run, other_keys, command):
    for store in ("store", served.url):
        assert "signature" in run(*command, store, "--keyring", other_keys / "openpgp.gpg", status=1).stderr
    assert "no such folder" in run(*command, "absent", status=2).stderr
    assert "empty" in run(*command, "", status=2).stderr
    Path("sysext.yaml").unlink()
    assert "no keyring" in run(*command, "store", status=2).stderr


def test_a_changed_sbom_is_no_all_clear(served, run):
    (sbom,) = Path("store/demo").glob("*1.0.1*.spdx.json")
    sbom.write_text('{"packages": [], "relationships": []}')
    assert sbom.name in run("find", "runc", "--from", served.url, status=1).stderr
    assert "excludes" in run("find", "runc", "--from", "store", "--out", "dist", status=2).stderr


@pytest.mark.parametrize("kind", ["folder", pytest.param("s3", marks=pytest.mark.slow)])
def test_every_link_of_the_pages_leads_into_the_store(store, publish, built, run, keys):
    publish(store, built("1.0.0+k3s1", "1.0.1"))
    publish(store, built("3.0.0", name="agent"))
    run("withdraw", store.destination, "demo@1.0.1", "--keys", keys)
    signer = sysextctl.list_store(store.url, keyring=store.keyring)[0].signer
    pages = {}
    for path in ("index.html", "demo/index.html", "agent/index.html"):
        response = requests.get(f"{store.url}/{path}", timeout=30)
        assert store.kind == "folder" or response.headers["Content-Type"] == "text/html; charset=utf-8"
        page = pages[path] = Page(response.content.decode())
        assert signer in page.text
        for url in (urljoin(response.url, link) for link in page.links):
            assert url.startswith(store.url) and requests.get(url, timeout=30).ok
    assert pages["index.html"].links == ["agent/index.html", "demo/index.html"]
    demo = pages["demo/index.html"]
    assert "withdrawn" in demo.text and "demo-1.0.0%2Bk3s1-x86-64.spdx.json" in demo.links
    assert file_of("1.0.0+k3s1") in demo.snippets[0] and file_of("1.0.1") not in demo.snippets[0]


def test_the_snippet_is_what_render_writes(run, keys):
    write_recipe(Path())
    with Path("recipes/demo/recipe.yaml").open("a") as recipe:
        recipe.write("replaces: [docker-flatcar]\n")
    Path("sysext.yaml").write_text("url: https://a.example.org\nextensions: {demo: 1.0.0+k3s1}\n")
    run("build", "--arch", "arm64")
    run("publish", "dist", "store", "--keys", keys)
    (snippet,) = Page(Path("store/demo/index.html").read_text()).snippets
    assert yaml.safe_load(snippet) == yaml.safe_load(run("render", "butane", "--arch", "arm64").stdout)


def test_a_recipes_text_stays_text(built):
    text = '</pre><script>alert("&amp;")</script><img src=x>'
    index = decode_index((built("1.0.0") / "demo/index.json").read_bytes(), "")
    (image,) = index.images
    components = tuple(Component(name=f"{n}{text}", version=text, digest="", trust="") for n in range(6))
    attachments = tuple(replace(each, kind=text) for each in image.attachments)
    image = replace(image, components=components, attachments=attachments, requires=(text,), replaces=(text,))
    page = Page(extension_page(replace(index, images=(image,), url=text), text))
    assert not {"script", "img"} & set(page.tags) and f"5{text} {text}" in page.text
    assert yaml.safe_load(page.snippets[0])["storage"]["files"][0]["contents"]["source"].startswith(text)


def test_a_page_of_the_users_own_stays_and_a_missing_one_is_written(served, run, keys):
    Path("store/index.html").write_text("<h1>Welcome</h1>")
    Path("store/agent/index.html").unlink()
    assert "left alone" in run("republish", "store", "demo", "--keys", keys).stderr
    assert Path("store/index.html").read_text() == "<h1>Welcome</h1>"
    assert "3.0.0" in Path("store/agent/index.html").read_text()


def test_a_page_that_cannot_be_written_does_not_fail_a_withdrawal(served, run, keys):
    Path("store/index.html").unlink()
    Path("store/index.html").mkdir()
    assert "not up to date" in run("withdraw", "store", "demo@1.0.0", "--keys", keys).stderr
