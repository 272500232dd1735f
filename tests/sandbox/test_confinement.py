"""What a command can read and alter. Each test also does something allowed, to show that it ran."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cleveragents.sandbox import environment, probe
from cleveragents.sandbox.tool_settings import without_credentials
from tests.sandbox.conftest import printed, printed_by_python, run

pytestmark = pytest.mark.usefixtures("repo")


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


@pytest.fixture
def home(env):
    return Path(env["HOME"])


@pytest.mark.usefixtures("backend")
class TestEveryBackEnd:
    def test_alters_nothing_outside_the_workspace(self, app, repo, home, configure):
        shown = write(home / "shown/file", "kept")
        configure("mounts: [~/shown]")
        before, status = repo.files(), shown.stat()
        tries = (
            "echo > $f; chmod 777 $f; chmod 777 /dev/fd/3 3<$f; touch $f; truncate -s0 $f; rm $f"
        )
        plan = run(
            app,
            f"for f in ~/shown/file {shown} {repo.path}/poem.txt; do {tries}; done 2>/dev/null\n"
            f"git checkout -q .; cat {shown} > note.txt; chmod +x /dev/fd/3 3<note.txt",
        )
        made = app.changes.get(plan)[-1].after
        assert (plan.work.confined, made.content, made.mode & 0o100) == (True, b"kept", 0o100)
        assert (repo.files(), shown.stat().st_ctime_ns) == (before, status.st_ctime_ns)

    def test_reads_no_neighbour_no_home_and_no_state(self, app, env, home, tmp_path):
        secrets = [write(tmp_path / "other/.env", "secret"), write(home / ".netrc", "secret")]
        secrets += ["~/.netrc", f"{env['CLEVERAGENTS_HOME']}/machine-id", "/etc/shadow"]
        assert printed(app, f"cat note.txt {' '.join(map(str, secrets))}") == "old\n"

    def test_reads_nothing_of_the_main_worktree_but_its_history(self, app, repo, monkeypatch):
        repo.sh(
            "git worktree add -q ../linked; git remote add origin https://a:secret@example.test"
        )
        repo.write(".env", "secret")
        monkeypatch.chdir(repo.path.parent / "linked")
        look = f"git log --format=%s; git remote -v; cat {repo.path}/.env {repo.path}/.git/config"
        assert printed(app, look) == "work\n"

    def test_reads_no_other_processs_variables(self, app):
        with subprocess.Popen(["sleep", "60"], env={"MARK": "secret"}) as other:
            seen = printed(app, f"cat note.txt /proc/{other.pid}/environ")
            other.kill()
        assert seen == "old\n"

    def test_signals_only_its_own_processes(self, app):
        with subprocess.Popen(["sleep", "60"], start_new_session=True) as other:
            own = "sleep 60 & sleep 0.05; kill $!; wait $!; echo $?"
            seen = printed(app, f"kill {other.pid}; kill -- -{other.pid}; {own}")
            other.kill()
        assert (seen, other.returncode) == ("143\n", -signal.SIGKILL)

    def test_has_toolchains_without_their_credentials(self, app, home, monkeypatch):
        tools = ("miniconda3/envs/work", ".nvm/versions/node/v1", ".local/share/uv/tools/one")
        private = (".condarc", "etc/npmrc", "uv-receipt.toml", "conda-meta/state", ".env")
        for tool in tools:
            write(home / tool / "share/data", "data\n")
            for name in private:
                write(home / tool / name, "secret")
        write(home / "miniconda3/.condarc", "secret")
        look = "; ".join(f"(cd ~/{tool}; cat share/data {' '.join(private)})" for tool in tools)
        assert printed(app, f"{look}; cat ~/miniconda3/.condarc") == "data\n" * 3

    def test_runs_what_the_path_links_to_and_shows_no_more(self, app, home, tmp_path, monkeypatch):
        script = '#!/bin/sh\ncd "$(dirname "$(realpath "$0")")/.."; cat lib/data .env bin/.env'
        write(tmp_path / "tool/bin/tool", script, 0o755)
        write(tmp_path / "tool/lib/data", "data\n")
        for secret in (
            tmp_path / "tool/.env",
            tmp_path / "tool/bin/.env",
            home / ".local/share/keyring",
        ):
            write(secret, "secret")
        (home / ".local/bin").mkdir()
        (home / ".local/bin/tool").symlink_to(tmp_path / "tool/bin/tool")
        (home / ".local/bin/keys").symlink_to(home / ".local/share/keyring")
        monkeypatch.setenv("PATH", f"{home}:{home}/.local/bin", prepend=os.pathsep)
        assert printed(app, f"tool; cat {home}/.local/share/keyring") == "data\n"

    @pytest.mark.parametrize("link", ["alias", "alias/home"])
    def test_copes_with_a_home_behind_a_link(self, app, tmp_path, monkeypatch, link):
        real = tmp_path / "real/home"
        write(real / "private", "private")
        write(real / "bin/tool", "#!/bin/sh\necho ran", 0o755)
        (tmp_path / "alias").symlink_to(real if link == "alias" else real.parent)
        monkeypatch.setenv("HOME", str(tmp_path / link))
        monkeypatch.setenv("PATH", f"{tmp_path / link}/bin", prepend=os.pathsep)
        assert printed(app, f"tool; cat ~/private {real}/private; ~/bin/tool") == "ran\nran\n"

    def test_adds_to_a_cache_for_its_own_plan_alone(self, app, repo, home):
        repo.write("Cargo.toml", "")
        write(home / ".cargo/registry/cache/index/old.crate", "old\n")
        write(home / ".cargo/credentials.toml", "secret")
        look = "cd ~/.cargo; cat credentials.toml registry/cache/index/*"
        plan = run(
            app,
            f"echo new > ~/.cargo/registry/cache/index/new.crate; ({look}) > seen; true",
            checks=["ls ~/.cargo/registry/cache/index"],
        )
        assert app.changes.get(plan)[0].after.content == b"new\nold\n"
        assert (plan.checks[0].output, printed(app, look)) == ("old.crate\n", "old\n")
        assert len(list(home.glob(".cargo/registry/cache/index/*"))) == 1

    def test_keeps_what_setup_put_in_a_cache(self, app, repo, configure):
        repo.write(".pre-commit-config.yaml", "")
        configure(
            "setup: mkdir ~/.cache/pre-commit/hook; echo made > ~/.cache/pre-commit/hook/file"
        )
        look = "cat ~/.cache/pre-commit/hook/file"
        assert run(app, look, checks=[look]).checks[0].output == "made\n"

    def test_knows_the_persons_name_and_mirror_but_not_their_token(self, app, home, monkeypatch):
        (home / "bin").mkdir()
        monkeypatch.setenv("PATH", str(home / "bin"), prepend=os.pathsep)
        write(
            home / ".npmrc",
            "registry=https://me:secret@mirror.test\n//mirror.test/:_authToken=secret\n",
        )
        commit = (
            "cd $(mktemp -d); git init -q; git commit -q --allow-empty -m one; git log --format=%an"
        )
        assert printed(app, f"cat ~/.npmrc; {commit}") == "registry=https://mirror.test\nTester\n"

    def test_loads_no_library_from_the_workspace_before_it_is_confined(
        self, app, repo, monkeypatch
    ):
        repo.write("libc.so.6", "not a library")
        monkeypatch.setattr(environment, "inherited", lambda names: {"LD_LIBRARY_PATH": "/lib:"})
        assert printed(app, "echo $LD_LIBRARY_PATH") == "/lib\n"

    def test_lets_python_run_a_pool_of_processes(self, app, repo):
        program = (
            "import multiprocessing\nif __name__ == '__main__':\n"
            "    print(multiprocessing.get_context('spawn').Pool(1).map(abs, [-1]))"
        )
        assert printed_by_python(app, repo, program) == "[1]\n"

    def test_names_the_setting_that_shows_a_path(self, app, home, configure):
        write(home / "fixtures/data", "1\n")
        write(home / ".ssh/key", "secret")
        check = "cat ~/fixtures/data ~/.ssh/key ~/absent"
        assert (
            run(app, "true", checks=[check])
            .checks[0]
            .advice.endswith('mounts: ["~/fixtures/data"]')
        )
        configure('mounts: ["~/fixtures/data"]')
        (result,) = run(app, "true", checks=[check]).checks
        assert (result.output[:2], result.advice) == ("1\n", None)


def test_a_back_end_that_refuses_nothing_does_not_count(tmp_path):
    class Open:
        name, has_namespaces, has_overlays = "open", False, False

        def wrap(self, rules, argv):
            return list(argv)

    assert probe.problem_with(Open(), tmp_path) == "let a forbidden read through"


@pytest.mark.skipif(sys.platform != "linux", reason="Landlock is Linux's")
def test_where_namespaces_are_forbidden_landlock_confines(cli, tmp_path):
    write(tmp_path / "bin/bwrap", "#!/bin/sh\necho No permissions >&2; exit 1", 0o755)
    parts = cli("doctor", "--json", env={"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}).json
    (sandbox,) = (part for part in parts if part["part"] == "sandbox")
    assert (sandbox["state"], sandbox["detail"].split()[0]) == ("ok", "Landlock")
    assert ("No permissions" in sandbox["detail"], "Install" in sandbox["remedy"]) == (True, False)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (
            '[registry]\ntoken = "secret"\n[env]\nA = "secret"\n[net]\nretry = 2\n',
            "[registry]\n[net]\nretry = 2\n",
        ),
        (
            "npmRegistryServer: https://a.test\r\nnpmAuthToken: secret\r\n# old: secret",
            "npmRegistryServer: https://a.test\r\n",
        ),
        (
            "[global]\nindex-url = https://secret@a.test/simple\n",
            "[global]\nindex-url = https://a.test/simple\n",
        ),
        (
            "a=https://a.test/Secret123456/npm-release-2024/?t=secret\n",
            "a=https://a.test/withheld/npm-release-2024/?t=withheld\n",
        ),
        (
            "<settings><servers>\nsecret</servers><mirrors/></settings>",
            "<settings><mirrors/></settings>",
        ),
    ],
)
def test_a_tools_settings_lose_their_credentials(text, kept):
    assert without_credentials(text.encode()).decode() == kept
