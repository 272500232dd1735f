"""Builds and `setup` start warm, reach nobody else, and never pass off a stale product."""

import pytest

from cleveragents.workspace import builds
from tests.apply.test_persons_work import once
from tests.support import need, need_sandbox

MAKEFILE = """\
all: $(patsubst %.c,build/%.o,$(wildcard *.c))
build/%.o: %.c
\t@mkdir -p build; cp $< $@; echo compiled $<
"""
EDIT = "echo better > x.c"


@pytest.fixture(params=["copied", "mounted"])
def size(request, monkeypatch):
    need_sandbox()
    if request.param == "mounted":
        monkeypatch.setattr(builds, "MOST_FILES_COPIED", 0)


@pytest.fixture
def built(repo, size):
    need("make")
    repo.write("Makefile", MAKEFILE)
    repo.sh("echo build/ > .gitignore; echo good | tee x.c > y.c")
    repo.commit()
    repo.sh("make")


@pytest.mark.usefixtures("built")
class TestThePersonsBuild:
    def test_is_warm_for_the_agent_and_the_checks_and_stays_as_it_was(self, repo, run):
        before = repo.files()
        plan = run(f"{EDIT}; make > made.md", "make", "cat made.md")
        assert [check.output for check in plan.checks] == ["compiled x.c\n"] * 2
        assert repo.files() == before
        assert run("touch notes.md", "cat build/x.o").checks[0].output == "good\n"

    def test_has_no_product_of_a_deleted_source(self, run):
        assert run("rm y.c", "make -s >/dev/null; ls build").checks[0].output == "x.o\n"

    @pytest.mark.parametrize("product", ["x.o", "program"])
    def test_never_stands_in_for_a_build_that_no_check_makes(self, repo, run, log, product):
        repo.write("build/program", "good\n", 0o755)
        plan = run(EDIT, f"grep good build/{product}", profile="ci")
        assert (plan.checks[0].passed, "no check has rebuilt it" in log(plan)) == (False, True)

    @pytest.mark.parametrize("edit", ["echo >> Makefile", "touch new.h", "echo 2 > VERSION"])
    def test_is_made_again_for_what_make_cannot_track(self, run, edit):
        assert run(edit, "make").checks[0].output == "compiled x.c\ncompiled y.c\n"

    @pytest.mark.parametrize(
        ("mention", "edit"),
        [
            ("""echo '#include "y.c"' >> x.c""", "y.c"),
            ("echo '# flags.py' >> Makefile", "flags.py"),
        ],
    )
    def test_is_made_again_for_a_file_that_another_names(self, repo, run, mention, edit):
        repo.sh(f"{mention}; make -B")
        assert run(f"echo >> {edit}", "make").checks[0].output.count("compiled") == 2

    def test_is_made_again_for_a_header_that_may_hide_another(self, repo, run):
        repo.sh("touch a.h; make; touch build/x.d")
        assert run("mkdir sub; touch sub/a.h", "make").checks[0].output.count("compiled") == 2

    @pytest.mark.parametrize("name", ["y.c", "any.h", "Makefile"])
    def test_is_out_of_date_for_an_edit_that_the_person_has_not_built(self, repo, run, name):
        repo.sh(f"sleep 0.02; echo >> {name}")
        assert not run("touch notes.md", "grep good build/y.o").checks[0].passed

    def test_may_be_deleted_by_a_check(self, run):
        assert run(EDIT, "rm -rf build 2>/dev/null; make").checks[0].passed

    def test_is_older_than_the_change_even_if_it_is_dated_in_the_future(self, repo, run):
        repo.sh("touch -d '+1 hour' build/x.o")
        assert run(EDIT, "make 2>&1; grep better build/x.o").checks[0].passed


def test_a_rebuild_by_the_person_in_mid_check_stands_in_for_nothing(app, repo, run, monkeypatch):
    need_sandbox()
    monkeypatch.setattr(builds, "MOST_FILES_COPIED", 0)
    repo.write("Makefile", MAKEFILE)
    repo.sh("echo build/ > .gitignore; echo good | tee x.c > y.c; make")
    once(app, lambda each: "checked" in [e.kind for e in each.events], "touch build/x.o", repo)
    plan = run("echo bad | tee x.c > y.c", "true", "make; grep good build/x.o")
    assert plan.checks[1].passed is False


def test_objects_among_the_sources_are_warm_too(repo, run):
    need_sandbox()
    repo.write("Makefile", MAKEFILE.replace("build/", "").replace("mkdir -p build; ", ""))
    repo.sh("echo '*.o' > .gitignore; echo good | tee x.c > y.c; make")
    assert run(EDIT, "make").checks[0].output == "compiled x.c\n"
    assert run("echo 2 > VERSION", "make").checks[0].output.count("compiled") == 2


@pytest.mark.parametrize(("name", "is_there"), [("a/_version.py", True), ("a/_v.py", False)])
def test_a_generated_file_goes_when_its_manifest_stops_naming_it(repo, run, name, is_there):
    repo.sh("echo _version.py > .gitignore; mkdir a; touch a/main.py a/_version.py")
    repo.write("pyproject.toml", "[tool.hatch]\nversion-file = 'a/_version.py'\n")
    edit = f"sed -i 's,a/_version.py,{name},; $a# Edited' pyproject.toml"
    assert run(edit, "cat a/_version.py").checks[0].passed is is_there


def test_a_project_is_installed_again_without_a_file_that_its_manifest_names(repo, run, configure):
    repo.write("pyproject.toml", '[project]\nreadme = "note.txt"\n')
    configure("setup: cat note*")
    assert not run("rm note.txt", "true").checks[0].passed


def test_a_link_to_a_library_does_not_come_without_the_library(repo, run):
    repo.sh("echo '*.so*' > .gitignore; touch liba.so.1; ln -s liba.so.1 liba.so")
    assert run("true", "touch liba.so.1; ln -s liba.so.1 liba.so").checks[0].passed


def test_a_failed_install_shows_its_cause_and_keeps_the_rest(app, repo, run, configure):
    configure("setup: test ! -e package.json || { seq 500; echo npm error lost; seq 3000; false; }")
    plan = run("""echo '{"dependencies": 2}' > package.json""", "true")
    assert "\nnpm error lost\n" in plan.checks[0].output
    assert "\n1500\n" in app.ledger.check_output(plan.id, 1)


@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_a_package_of_a_monorepo_finds_the_dist_of_another(repo, run, log, configure, sandbox):
    configure(f"core: {{sandbox: {sandbox}}}\nbuild_folders: [generated]")
    repo.write(".gitignore", "dist\ngenerated\n")
    for name in ("core/src/index.ts", "core/dist/index.js", "app/main.ts", "core/generated/a"):
        repo.write(name, "good\n")
    check = "cat core/dist/index.js core/generated/a"
    assert run("echo new > app/main.ts", check).checks[0].passed
    for rounds in (2, 1):  # The second plan knows what the first found out.
        plan = run("echo bad > core/src/index.ts", check)
        assert (plan.checks[0].passed, log(plan).count("Check `")) == (False, rounds)


@pytest.mark.parametrize(
    ("edit", "build", "left"),
    [
        ("echo new > src/index.ts", "touch dist/index.js dist/esm/index.js", "4"),
        ("echo new > src/index.ts", "touch dist/index.js", "1"),
        ("echo {} > tsconfig.json", "touch dist/index.js", "1"),
        ("sed -i s/tsc/true/ package.json", "touch dist/index.js", "1"),
        ("sed -i s/jest/true/ package.json", "touch dist/index.js", "4"),
        ("rm src/other/index.ts", "touch dist/index.js", "1"),
    ],
)
def test_old_javascript_stays_only_if_all_that_is_stale_is_written_anew(
    repo, run, edit, build, left
):
    repo.write(".gitignore", "dist\n*.tsbuildinfo\n")
    repo.write("package.json", '{"scripts": {"build": "tsc", "test": "jest"}}')
    repo.sh("mkdir -p src/other dist/esm dist/other; touch src/index.ts src/other/index.ts")
    repo.sh("touch dist/index.js dist/esm/index.js dist/other/index.js a.tsbuildinfo")
    check = f"mkdir -p dist; {build}; find . -name '*.js' -o -name '*.tsbuildinfo' | wc -l"
    assert run(edit, check).checks[0].output.strip() == left


SITE = "env/lib/python3/site-packages"
STAMP = "mkdir -p node_modules; date +%N > node_modules/stamp"


@pytest.mark.usefixtures("size")
class TestSetup:
    @pytest.fixture
    def stamp(self, repo, run, configure):
        """When `setup` made the packages that the checks of a plan see."""
        repo.sh("""echo node_modules > .gitignore; echo '{"dependencies": 1}' > package.json""")
        repo.commit()
        configure(f"setup: {STAMP}")
        return lambda command: run(command, "cat node_modules/stamp").checks[0].output

    def test_runs_once_for_given_manifests(self, repo, stamp):
        first = stamp("cp node_modules/stamp seen; echo 0 > node_modules/stamp")
        repo.write("note.txt", "edited\n")
        assert stamp("touch other") == first
        repo.write("package.json", '{"dependencies": 2}')
        assert stamp("touch other") != first

    def test_on_a_change_reaches_no_other_plan(self, stamp):
        upgrade = """echo '{"dependencies": 2}' > package.json"""
        first = stamp("touch other")
        assert len({first, stamp(upgrade), stamp(upgrade)}) == 3
        assert stamp("touch another") == first

    def test_runs_again_after_a_retry_or_gc(self, app, run, stamp):
        plan = run("touch other", "cat node_modules/stamp")
        retried = app.run(app.plans.retry_plan(plan.id).id)
        app.housekeeping.collect(0)
        assert len({plan.checks[0].output, retried.checks[0].output, stamp("touch a")}) == 3

    def test_builds_again_what_the_person_or_the_change_has_outdated(self, repo, run, configure):
        repo.sh("echo dist > .gitignore; echo one > index.ts")
        configure("setup: mkdir -p dist; cp index.ts dist/bundle.js")
        seen = [run("touch other", "cat dist/*").checks[0].output]
        repo.write("index.ts", "two\n")
        seen += [
            run(work, "cat dist/*").checks[0].output for work in ("touch a", "echo 3 > index.ts")
        ]
        assert seen == ["one\n", "two\n", "3\n"]


@pytest.mark.parametrize("product", ["size.h", "gen/size.h"])
def test_setup_runs_again_for_data_that_it_may_have_read(repo, run, configure, product):
    repo.sh("printf 'gen\\nsize.h\\n' > .gitignore; echo 1 > width.txt")
    configure(f"setup: mkdir -p gen; cat w* > {product}")
    assert run("echo 2 > width.txt", f"cat {product}").checks[0].output == "2\n"


def test_a_program_that_does_the_work_itself_finds_what_setup_made(app, repo, configure, size):
    repo.write(".gitignore", "node_modules\n")
    configure(f"setup: {STAMP}")
    plan = app.plans.create_plan("Do", command="true", automation_profile="review").id
    app.plans.start_strategize(plan)
    app.plans.complete_strategize(plan)
    app.plans.start_execute(plan)
    assert (app.plans.workspace(plan) / "node_modules/stamp").exists()


@pytest.mark.usefixtures("built")
def test_a_remote_project_keeps_a_build_of_its_base(app, repo, run):
    repo.sh("git clone -q --bare . ../api.git")
    app.projects.add("api", repo.path / "../api.git", "main")
    plans = [run(f"echo better > {name}", "make", project="api") for name in ("x.c", "y.c")]
    assert [plan.checks[0].output for plan in plans] == ["compiled x.c\n", "compiled y.c\n"]


def test_python_finds_the_persons_bytecode_but_none_for_a_changed_file(repo, run):
    need_sandbox()
    repo.sh("echo __pycache__ > .gitignore; echo A = 1 | tee a.py > b.py; python -c 'import a, b'")
    output = run("echo A = 2 > a.py", "ls __pycache__ | cut -c1").checks[0].output
    assert output == "b\n"


@pytest.mark.parametrize(
    ("setup", "edited"),
    [
        ("cd api; sh make.sh", "api/make.sh"),
        (
            f"mkdir -p {SITE}; touch env/pyvenv.cfg; cp -r api {SITE}; ln -s {SITE}/api/data out",
            "api/data",
        ),
    ],
)
def test_setup_runs_again_for_a_script_or_a_data_file_that_it_used(
    repo, run, configure, setup, edited
):
    repo.sh("printf 'out\\nenv\\n' > .gitignore; mkdir api")
    repo.sh("echo 'echo old > ../out' | tee api/make.sh > api/data")
    configure(f"setup: {setup}")
    assert run(f"sed -i s/old/new/ {edited}", "grep new out").checks[0].passed


CMAKE = """\
cmake_minimum_required(VERSION 3.10)
project(sample C)
option(BROKEN "Breaks (the build)" OFF)
configure_file(version.h.in version.h)
file(GLOB SOURCES *.c)
add_executable(sample ${SOURCES})
target_include_directories(sample PRIVATE ${CMAKE_BINARY_DIR} .)
file(STRINGS FLAGS FLAGS)
target_compile_options(sample PRIVATE ${FLAGS})
if(BROKEN)
  target_compile_options(sample PRIVATE --no-such-option)
endif()
"""


def test_cmake_builds_what_a_fresh_copy_would(repo, run):
    need_sandbox()
    need("cmake")
    repo.write("CMakeLists.txt", CMAKE)
    repo.write(
        "main.c", '#include <limits.h>\n#include "version.h"\nint main(void) { return 0; }\n'
    )
    repo.sh(
        "echo build > .gitignore; touch version.h.in FLAGS; cmake -B build; cmake --build build"
    )
    verdicts = {
        "mv main.c renamed.c": True,
        "echo '# A remark' >> CMakeLists.txt": True,
        "echo broken > new.c": False,
        "echo broken > limits.h": False,
        "sed -i s/OFF/ON/ CMakeLists.txt": False,
        "sed -i /configure_file/d CMakeLists.txt": False,
        "sed -i /configure_file/d CMakeLists.txt; rm version.h.in": False,
        "echo --no-such-option > FLAGS": False,
    }
    assert {
        work: run(work, "cmake --build build").checks[0].passed for work in verdicts
    } == verdicts
