"""Versions that a pattern finds on a page, in JSON, or among tags."""

import json

import pytest

from sysextctl.builder.resolve import discovery
from tests.support.recipes import write_recipe


def listed(run, *options):
    return [line.split()[0] for line in run("versions", "agent", *options).stdout.splitlines()[1:]]


def paged(server):
    next_page = {"cursor": '"timestamp_created": ?"([^"]+)"', "url": server.url + "/after/${{cursor}}"}
    keys = {"page": f"{server.url}/first", "pattern": '"version": ?"([^"]+)"', "nextPage": next_page}
    write_recipe(f"versions: {json.dumps(keys)}")


def releases(**created):
    return json.dumps([{"timestamp_created": time, "version": version} for time, version in created.items()])


def test_a_folders_listing(run, server):
    names = ["docker-9.0.1", "docker-28.0.0", "docker-rootless-extras-29.0.0", "docker-28.1.0-rc.1"]
    page = server.add("/list", "".join(f'<a href="{name}.tgz">{name}.tgz</a>\r\n' for name in names))
    write_recipe(f"""versions: {{page: "{page}", pattern: 'docker-([0-9][^"<]*)\\.tgz'}}""")
    assert listed(run) == ["28.0.0", "9.0.1"]
    assert listed(run, "--prereleases")[0] == "28.1.0-rc.1"
    server.add("/list", "<html>Log in</html>")
    assert "the pattern finds no version" in run("versions", "agent", status=1).stderr


def test_json_in_pages_is_read_to_its_end(run, server):
    paged(server)
    server.add("/first", releases(d="1.10.0", c="1.9.1"))
    server.add("/after/c", releases(b="1.10.0-rc1", a="1.9.0"))
    assert "404" in run("versions", "agent", status=1).stderr  # never a part of the list
    server.add("/after/a", "[]")
    assert listed(run) == ["1.10.0", "1.9.1", "1.9.0"]


def test_pages_that_never_end_are_refused(run, server, monkeypatch):
    monkeypatch.setattr(discovery, "_MOST_PAGES", 2)
    paged(server)
    server.add("/first", releases(b="1.0.1"))
    server.add("/after/b", releases(a="1.0.0"))
    assert "more pages than the limit" in run("versions", "agent", status=1).stderr


@pytest.mark.parametrize(
    "pattern, found", [("([0-9].*)", ["0.41.0"]), ("(?:wash-)?v(.*)", ["2.0.0", "0.1.0"])]
)
def test_a_pattern_chooses_among_tags(run, server, pattern, found):
    text = server.add("/tags", "v0.1.0\n0.41.0\nwash-v2.0.0\nlib-v3.0.0\ndev\n")
    write_recipe(f"versions: {json.dumps({'text': text, 'pattern': pattern})}")
    assert listed(run) == found


@pytest.mark.parametrize(
    "keys, message",
    [
        ("page: URL", "needs a 'pattern'"),
        ("page: URL, pattern: 'a'", "exactly one group"),
        ("page: URL, pattern: '(a'", "not a regular expression"),
        ("text: URL, pattern: '(a)', tagPrefix: a", "exclude each other"),
        ("text: URL, nextPage: {cursor: '(a)', url: URL}", "goes only with 'page'"),
    ],
)
def test_wrong_keys_are_named(run, server, keys, message):
    write_recipe(f"versions: {{{keys.replace('URL', server.url)}}}")
    assert message in run("versions", "agent", status=2).stderr
