"""What ordinary projects need of the sandbox, and `init`, which finds it out."""

import base64
import hashlib
import sys
from pathlib import Path

import pytest

from tests.sandbox.conftest import printed, run
from tests.sandbox.test_network import web_server
from tests.support import FAILED, need, need_sandbox


def test_init_finds_the_registries_of_the_lock_file_and_of_the_persons_settings(cli, repo, env):
    need_sandbox()
    need("npm")
    repo.write("package.json", '{"scripts": {"test": "true"}}')
    lock = '{"resolved": "https://me:secret@one.test/a.tgz", "funding": {"url": "https://no.test"}}'
    repo.write("package-lock.json", lock)
    Path(env["HOME"], ".npmrc").write_text("registry=http://two.test\nupdate-notifier=false\n")
    with web_server() as proxy:
        through = dict.fromkeys(("http_proxy", "https_proxy"), f"http://127.0.0.1:{proxy.port}")
        done = cli("init", "--json", env=through).json
    assert (done["network"], done["results"][0]["passed"]) == (["one.test", "two.test"], True)
    assert cli("config", "get", "network", "--json").json["value"] == done["network"]


def test_init_and_doctor_say_what_a_check_lacks(cli, repo):
    need_sandbox()
    repo.sh("echo 1 > ~/data")
    assert 'mounts: ["~/data"]' in cli("init", "--check", "cat ~/data").out
    assert 'mounts: ["~/data"]' in cli("doctor", "--checks", code=FAILED).out
    cli("config", "set", "mounts", "~/data")
    assert "passed  cat ~/data" in cli("doctor", "--checks").out


@pytest.mark.parametrize(
    "said", ["ModuleNotFoundError: jsno", "error: failed to resolve: use of undeclared crate"]
)
def test_an_ordinary_failure_is_not_blamed_on_the_sandbox(app, said):
    need_sandbox()
    assert run(app, "true", checks=[f"echo '{said}'; false"]).checks[0].advice is None


def test_a_check_that_wants_an_ignored_file_is_told_of_worktreeinclude(app, repo, backend):
    repo.sh("printf '.env.test\\nbuild\\n' > .gitignore; touch .env.test")
    missing = "cat $PWD/.env.test note.txt build/absent"
    (check,) = run(app, "rm note.txt", checks=[missing]).checks
    assert check.advice == "It wanted .env.test, which git ignores. List it in .worktreeinclude."


def test_a_path_behind_a_link_is_named_and_a_file_with_a_token_is_not_offered(app, repo, backend):
    repo.sh("mkdir ~/data ~/.cargo; touch ~/data/a; ln -s ~/data ds")
    repo.sh("echo 'token = 1' > ~/.cargo/config.toml")
    above = f"cat {repo.env['HOME']}/.cargo/config.toml"
    linked, settings = run(app, "true", checks=["cat ds/a", above]).checks
    assert linked.advice.endswith('mounts: ["~/data/a"]')
    assert settings.passed if backend.has_overlays else "hold a credential" in settings.advice


@pytest.mark.parametrize("obstacle", ["no sandbox", "no trust"])
def test_init_runs_nothing_of_a_strangers_unconfined_or_untrusted(cli, repo, obstacle):
    repo.write("Makefile", "test:\n\ttrue\n")
    if obstacle == "no trust":
        repo.write(".cleveragents/config.yaml", "setup: touch ran")
    env = {"CLEVERAGENTS_SANDBOX": "off"} if obstacle == "no sandbox" else {}
    done = cli("init", "--json", env=env).json
    assert (done["checks"], done["results"]) == (["make test"], [])


@pytest.mark.usefixtures("backend")
def test_a_partial_clone_fetches_the_history_that_it_lacks(app, repo, configure, monkeypatch):
    repo.sh("git config uploadpack.allowFilter true; echo new > note.txt; git commit -qam new")
    repo.sh(f"git clone -q --filter=blob:none file://{repo.path} ../partial")
    monkeypatch.chdir(repo.path.parent / "partial")
    configure(f"mounts: [{repo.path}]")
    assert printed(app, "git show HEAD~:note.txt") == "old\n"


@pytest.mark.usefixtures("backend")
def test_plug_and_play_files_are_there(app, repo):
    repo.sh("printf '.pnp.*\\n.yarn/*\\n!.yarn/releases\\n' > .gitignore")
    names = (".pnp.cjs", ".pnp.data.json", ".yarn/install-state.gz", ".yarn/unplugged/a/file")
    for name in (*names, ".yarn/releases/yarn.cjs"):
        repo.write(name, "1")
    assert printed(app, f"cat {' '.join(names)}") == "1111"


@pytest.mark.usefixtures("backend")
def test_uv_installs_what_is_added_and_builds_nothing_to_run_a_command(app, repo):
    need("uv")
    repo.write("pyproject.toml", '[project]\nname = "a"\nversion = "1"\nrequires-python = ">=3"\n')
    repo.write("wheel/b-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: b\nVersion: 1\n")
    repo.write("wheel/b-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
    repo.sh("cd wheel; touch b-1.dist-info/RECORD; echo 'print(2)' > b.py")
    repo.sh("cd wheel; python -m zipfile -c ../b-1-py3-none-any.whl *; rm -r ../wheel")
    repo.sh(f"uv sync -q --offline --python {sys.executable}")
    assert printed(app, "uv add ./b-1-py3-none-any.whl; .venv/bin/python -m b") == "2\n"
    repo.sh(
        "printf '[build-system]\\nrequires = [\"absent\"]\\n' >> pyproject.toml; uv lock --offline"
    )
    assert printed(app, "uv run echo ran") == "ran\n"


@pytest.mark.usefixtures("any_backend_or_none")
def test_an_active_environment_outside_takes_installs_in_private(app, repo, env, monkeypatch):
    active = Path(env["HOME"], ".virtualenvs/mine")
    repo.sh(f"touch requirements.txt; {sys.executable} -m venv --without-pip {active}")
    (site,) = active.glob("lib/*/site-packages")
    (site / "old.py").write_text("")
    monkeypatch.setenv("VIRTUAL_ENV", str(active))
    monkeypatch.setenv("PATH", str(active / "bin"), prepend=":")
    install = "cd $VIRTUAL_ENV/lib/*/site-packages; echo 'print(1)' > new.py; cd /"
    assert printed(app, f"{install}; python -c 'import old, new'") == "1\n"
    assert [path.name for path in site.iterdir()] == ["old.py"]


def test_a_package_that_the_change_drops_leaves_poetrys_own_environment(
    app, repo, env, monkeypatch
):
    need_sandbox()
    digest = base64.urlsafe_b64encode(hashlib.sha256(bytes(repo.path)).digest()).decode()[:8]
    kept = Path(env["HOME"], f".cache/pypoetry/virtualenvs/a-{digest}-py3")
    repo.write(kept / "pyvenv.cfg", "")
    repo.write("../bin/poetry", f'#!/bin/sh\necho "$@" >> {kept}/calls', 0o755)
    monkeypatch.setenv("PATH", str(repo.path.parent / "bin"), prepend=":")
    repo.write("poetry.lock", 'name = "six"\n')
    (check,) = run(app, ": > poetry.lock", checks=[f"cat {kept}/calls"]).checks
    assert (check.output, (kept / "calls").exists()) == (
        "run python -m pip uninstall -y six\ninstall\n",
        False,
    )


def test_a_check_that_wants_tmp_has_it_or_is_told_what_to_use(app, backend):
    (check,) = run(app, "true", checks=["mktemp /tmp/sample.XXXX"]).checks
    assert check.passed if backend.has_namespaces else "$TMPDIR" in check.advice
