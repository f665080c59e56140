"""Versions, indexes and maintainer scripts are read as dpkg, apt and the shell read them."""

import subprocess

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sysextctl.builder.sources.apt.index import Index, PackageList
from sysextctl.builder.sources.apt.scripts import Account, read_scripts
from sysextctl.builder.sources.apt.shell import commands_of
from sysextctl.builder.sources.apt.versions import compare, extension_version
from tests.support.apt_archive import package

VERSIONS = st.from_regex(r"([01]:)?[01][01a.+~]{0,4}(-[01a.+~]{1,3})?", fullmatch=True)


@given(VERSIONS, VERSIONS)
@example("1:2.3.3-1", "2.2.7-1")
@example("6.13+ds-1", "6.13.1+ds-1")
@example("3.5a-1", "3.5.1-1")
@example("1.2-3+b1", "1.2-3.1")
@example("1.0~rc1", "1.00-0")
def test_versions_are_ordered_as_by_dpkg(tool, left, right):
    order = compare(left, right)
    sign = "lt" if order < 0 else "gt" if order else "eq"
    subprocess.run([tool("dpkg"), "--compare-versions", left, sign, right], check=True, timeout=60)


@pytest.mark.parametrize(
    ("version", "ours"),
    [("1:2.3.3-1", "2.3.3"), ("4.6.1-3+deb13u2", "4.6.1"), ("3.5a-3", "3.5"), ("6.13+ds-1", "6.13")],
)
def test_an_extension_gets_upstreams_numbers(version, ours):
    assert extension_version(version) == ours


@given(st.integers(1, 400), st.sampled_from(["\n", "\r\n"]))
def test_the_closure_does_not_depend_on_how_the_index_arrives(size, newline):
    packages = [
        package("a", Pre_Depends="b (<< 2)", Depends="gone | virtual,\n c:any, e | b"),
        package("b", "2-1"),
        package("b", "1-1", Depends="a"),
        package("c"),
        package("c", "9-1", Architecture="arm64"),
        package("d", Provides="virtual"),
        package("e"),
    ]
    data = "\n".join(each.stanza for each in packages).replace("\n", newline).encode()
    index = Index([PackageList((data[at : at + size] for at in range(0, len(data), size)), "amd64")])
    found = [(each.name, each.version) for each in index.closure(index.versions("a"))]
    assert found == [("a", "1.0.0-1"), ("b", "1-1"), ("d", "1.0.0-1"), ("c", "1.0.0-1")]


@pytest.mark.parametrize(
    "script",
    [
        'A=/etc/a; B="${A}/b"  # echo no\necho "$B" ${C:-c} \\\n d',
        "for f in a b; do t=/etc/$f; echo /usr/$f $t; done; echo end",
        'L="a b"\nfor x in $L\ndo\n for y in 1 2; do echo $x$y; done\ndone',
        'for d in a b c; do if [ "$d" = b ]; then echo is $d; else echo not $d; fi; done',
        "for d in a b; do if test $d != a; then if true; then echo $d; fi; fi; echo and; done",
        ": <<EOF\necho no\nEOF\n: ${U:=agent}\necho $U 2>&1",
    ],
)
def test_the_commands_are_those_that_the_shell_runs(script):
    said = subprocess.check_output(["/bin/sh", "-c", script], env={}, text=True, timeout=60)
    assert [" ".join(words[1:]) for words in commands_of(script) if words[0] == "echo"] == said.splitlines()


@pytest.mark.parametrize(
    "script",
    [
        'U=u\nf () {\n D="${1}"\n echo $U $D ${2:-x}\n}\nf a b\nU=v\nf $U || true',
        "g() { echo g $1; }\nf()\n{\n g $2\n true && { echo $1; }\n shift\n echo $1\n}\nf a b; echo end",
        "f(){ for i in $1 z; do echo $i; done; }\nfor j in a b; do f $j; done",
    ],
)
def test_a_function_counts_at_each_call(script):
    test_the_commands_are_those_that_the_shell_runs(script)


def test_a_function_that_is_not_seen_to_be_called_counts_once():
    assert read_scripts(["f() {\n adduser --system a\n}\ntrap f EXIT"]).accounts == [Account("a")]


def test_calls_that_multiply_or_never_return_end_soon():
    script = "".join(f"f{n}() {{ echo; {f'f{n + 1}; ' * 30} f{n}; }}\n" for n in range(40)) + "f0; echo end"
    commands = list(commands_of(script))
    assert len(commands) < 60_000 and commands[-1] == ["echo", "end"]


def test_both_branches_of_an_unknown_condition_count():
    script = "U=a\nif [ $U = b ]; then adduser --system a; else addgroup --gid 7 b; fi\nadduser a disk"
    assert read_scripts([script]).accounts == [Account("a"), Account("b", is_group=True)]


def test_deep_loops_end_soon():
    assert sum(1 for _ in commands_of("for a in 1 2 3 4; do\n" * 40 + "echo\n" + "done\n" * 40)) < 50_000


WORDS = "for in do done if then elif else fi [ ] = ; $a a= ' > cp install -m chown setcap adduser /etc/a \n"
WORDS += " f f() { } shift $1"


@given(st.lists(st.sampled_from(WORDS.split(" ")), max_size=30))
def test_any_text_is_read_and_only_configs_count_as_copies(words):
    assert all(path.startswith("/etc/") for path in read_scripts([" ".join(words)]).copies)


@pytest.mark.parametrize("change", ["o-rwx", "u=rw,go=r", "a+X", "g+s,o=", "u+s", "a=r,u+w"])
@pytest.mark.parametrize("before", [0o644, 0o755])
def test_a_symbolic_mode_is_read_as_chmod_reads_it(tmp_path, change, before):
    (file := tmp_path / "file").touch()
    file.chmod(before)
    subprocess.run(["chmod", change, file], check=True, timeout=60)
    (wish,) = read_scripts([f"chmod {change} /etc/a"]).attributes
    assert wish.mode_after(before) == file.stat().st_mode & 0o7777
