import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cleveragents.domain.shell import LONGEST_COMMAND, record_keys


@pytest.mark.parametrize(
    ("command", "keys"),
    [
        ("git status && pytest -q > out.txt", ("git status", "pytest", "> out.txt")),
        ("git log -3 | head -1; (ls || pwd) &", ("git log", "head", "ls", "pwd")),
        ('echo "at $(git rev-parse HEAD)" $HOME', ("echo", "git rev-parse")),
        ("if test -f a; then cat a; else ! ls; fi", ("test", "cat", "ls")),
        ("# list\nls\nls -l # rm a", ("ls",)),
        ("pytest \\\n  -q tests/*.py 2>&1 >/dev/null", ("pytest",)),
        ("sort < in.txt 2>> 'my log'", ("sort", "< in.txt", ">> 'my log'")),
        ("'git' \"sta\"t\\us", ("git status",)),
        ("cat > a.txt <<'END'\n$(rm a)\nEND\n", ("cat", "> a.txt")),
        ("cd src && ./ls", ("cd src", "./ls")),
        ("CI=1 timeout 60 uv run pytest -x", ("CI=1 timeout 60 uv run pytest",)),
        ("python -m pip install -e .", ("python -m pip install",)),
        ("python manage.py check", ("python manage.py",)),
        ("find . -name '*.py' | xargs grep -n x", ("find", "xargs grep")),
        ("git diff | sed -n 1,9p", ("git diff", "sed -n 1,9p")),
        ("unheard-of 5 thing", ("unheard-of 5 thing",)),
    ],
)
def test_every_program_and_redirect_has_a_key(command, keys):
    assert record_keys(command) == keys


@pytest.mark.parametrize(
    "template",
    [
        "env {}",
        "env -i A=1 {}",
        "sudo -u me {}",
        "ls | xargs {}",
        "timeout 5 {}",
        "timeout -s KILL 5 {}",
        "taskset 1 {}",
        "uv run {}",
        "uv run --with x {}",
        "npm run {}",
        "npx {}",
        "pnpm sh -c {}",
        "docker run image {}",
        "make test {}",
        "sh -c {}",
        "python3.12 -c {}",
        "python -m {}",
        "python -m timeit pass {}",
        "node -e {}",
        "awk {}",
        "find . -exec {} ';'",
        "rg --pre {} x",
        "git -c core.pager={} log",
        "git rebase main -x {}",
        "git grep -iO{} x",
        "git config alias.st {}",
        "go test -exec {}",
        "PAGER={} git log",
        "echo $({})",
        "echo a > {}",
    ],
)
def test_one_record_does_not_vouch_for_another_command(template):
    known, other = (set(record_keys(template.format(name))) for name in ("cat", "rm"))
    assert other - known


@pytest.mark.parametrize(
    "command",
    [
        "",
        "echo 'open",
        "ls &&",
        "$TOOL status",
        "git $VERB",
        'git $"status"',
        "git rebase $(cat options)",
        "r? a",
        "{rm,a}",
        "find . {-delete,}",
        "eval ls",
        "command eval ls",
        ". ./setup.sh",
        "PATH=.; ls",
        "export PATH=.; ls",
        "ls() { rm a; }; ls",
        "for PATH in .; do ls; done",
        'sh -c "$NEXT"',
        "echo rm a | sh",
        "echo rm a | (env -i sh)",
        "echo e rm a | sed -f - a",
        "ls | xargs env",
        "ls | xargs -I{} sh -c {}",
        "python <<END\nprint(1)\nEND",
        "cat <<END\n`rm a`\nEND",
        "echo ${A:-`rm a`}",
        "echo `echo \\`rm a\\``",
        "ls\n\\rm a",
        "ls\\\nblk",
        "cat <<END\nEND#`rm a`",
        "echo $A\\ #`rm a`",
        "ls &> out rm a",
        "find . > out -delete",
        "ls > $OUT",
        "ls >& out",
        "ls\0",
        "ls \udcff",
        "env " * 2000 + "ls",
        "echo " + "a" * LONGEST_COMMAND,
    ],
    ids=lambda command: ascii(command[:30]),
)
def test_what_the_text_does_not_settle_has_no_keys(command):
    assert record_keys(command) is None


def test_deep_nesting_is_read():
    assert record_keys("( " * 2000 + "ls" + " )" * 2000) == ("ls",)


PIECES = [
    *("echo ", "echo a", "touch ran", "; touch ran", " ", "\n", ";", "&&", "||", "|", "#", "\\"),
    *("'", '"', "`", "$", "$(", "(", ")", "{ ", "}", "=", "!", ">", "<<E\n", "<<'E'\n", "\nE\n"),
]


@settings(max_examples=500)
@given(pieces=st.lists(st.sampled_from(PIECES), max_size=7))
def test_the_real_shell_does_nothing_that_the_keys_leave_out(tmp_path_factory, pieces):
    command = "echo " + "".join(pieces)
    if record_keys(command) == ("echo",):
        folder = tmp_path_factory.mktemp("shell")
        subprocess.run(["/bin/sh", "-c", command], cwd=folder, input=b"", capture_output=True)
        assert not list(folder.iterdir())
