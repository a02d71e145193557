"""What must not compile, what headers may include, and the manual's code and links."""

import os
import re

import pytest

from conftest import BUILD, SOURCE, TOOLS, run_command

EIGEN = run_command(["pkg-config", "--cflags", "eigen3"]).stdout.replace("-I", "-isystem").split()
COMPILE = [os.environ.get("CXX", "c++"), "-std=c++23", f"-I{SOURCE}/include", *EIGEN]
CHECK = [*COMPILE, "-fsyntax-only"]
SEPARATE = "-DRUNHOOK_SEPARATE_COMPILATION"
STDIN = ["-xc++", "-"]
PAGES = [SOURCE / "README.md", *sorted(SOURCE.glob("docs/*.md"))]

SYSTEM_HEADERS = r"runhook/os/(posix|windows)/|/(fcntl|dirent|spawn)\.h"
ENGINE_HEADERS = r"session_engine|hook_scheduler|_manager\.hpp"

for_both_modes = pytest.mark.parametrize("mode", [[], [SEPARATE]], ids=["header_only", "separate"])


def list_included_files(header, *flags):
    source = f"#include <runhook/{header}>"
    return run_command([*COMPILE, *flags, "-M", *STDIN], input=source).stdout


@pytest.mark.parametrize(
    ("misuse", "expected_message"),
    [
        ("Hook hook; HookList list{hook};", "std::ref(hook)"),
        ("on_after_run(every_steps(1), [](int) {});", "on_after_run takes a function of"),
        ('Variables v; v.track("x", std::vector<int>(3));', "not a temporary"),
        ('Variables v; Hook* p; v.track("x", p);', "track_buffer"),
        ('Variables v; Hook hook; v.track("x", hook);', "track_state"),
        ('Variables v; std::vector<std::shared_ptr<int>> p; v.track("x", p);', "a pointer cannot"),
        ('[](Step& step) { step.report("x", Hook{}); };', "report a number"),
    ],
)
def test_misuse_is_one_short_error(misuse, expected_message, tmp_path):
    headers = ["hooks/lambda_hooks", "session/hook_list", "session/step"]
    source = tmp_path / "misuse.cpp"
    source.write_text(
        "".join(f"#include <runhook/{name}.hpp>\n" for name in headers)
        + f"using namespace runhook;\nstruct Hook : SessionRunHook {{}};\nvoid f() {{ {misuse} }}"
    )
    errors = run_command([*CHECK, SEPARATE, source], exit_code=1).stderr
    assert expected_message in errors
    assert errors.count("error:") == 1
    assert len(errors.splitlines()) < (20 if "shared_ptr" in misuse else 15)  # One is nested.


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        (["-std=c++20"], "C++23"),
        (["-std=c++17"], "C++23"),
        (["-w", "-U__GNUC__", "-D__GNUC__=15"], "GCC 16"),
        (["-w", "-D__clang__=1", "-D__clang_major__=21"], "Clang 22"),
    ],
)
@pytest.mark.parametrize("header", ["runhook.hpp", "session/session_run_hook.hpp", "impl/src.hpp"])
def test_old_toolchain_is_one_error(flags, expected_message, header):
    source = f"#include <runhook/{header}>"
    errors = run_command([*CHECK, *flags, *STDIN], input=source, exit_code=1).stderr
    [error] = [line for line in errors.splitlines() if "error:" in line]
    assert expected_message in error


@for_both_modes
def test_hook_header_includes_no_engine_json_eigen_or_system_header(mode):
    included = list_included_files("session/session_run_hook.hpp", *mode)
    assert "trigger.hpp" in included
    assert not re.findall(f"nlohmann|Eigen|{ENGINE_HEADERS}|{SYSTEM_HEADERS}", included)


def test_umbrella_header_includes_no_json_or_system_header_when_compiled_separately():
    included = list_included_files("runhook.hpp", SEPARATE)
    assert "monitored_session.hpp" in included
    assert not re.findall(f"nlohmann|-inl\\.hpp|{SYSTEM_HEADERS}", included)


def test_library_source_includes_no_eigen():
    included = list_included_files("impl/src.hpp", SEPARATE)
    assert "Eigen" not in included
    # The patterns that the other tests require to be absent do match the library's files.
    for pattern in ["nlohmann", ENGINE_HEADERS, SYSTEM_HEADERS]:
        assert re.search(pattern, included)


def test_header_only_program_has_no_code_of_unused_hooks(tmp_path):
    dump = tmp_path / "reachable_functions"
    # The dump lists what the optimizer would compile, so the slow passes can be skipped.
    flags = ["-O1", "-fdevirtualize", "-flto", "-c", "-o", tmp_path / "program.o"]
    run_command(
        [*COMPILE, *flags, f"-fdump-tree-gimple={dump}", SOURCE / "examples/quickstart.cpp"]
    )
    functions = dump.read_text()
    assert not re.findall("MirrorListener::|CommandListener::|ProfilerHook::", functions)
    # The engine calls these methods through member pointers, so only the hooks in use have them.
    methods = (
        "begin|after_create_session|before_run|after_run|before_checkpoint|on_stop|end|on_error"
    )
    assert "StopAtStepHook::after_run" in functions
    assert set(re.findall(rf"(\w+)Hook::(?:{methods}) \(", functions)) == {
        "CheckpointSaver",
        "LoggingTensor",
        "NanTensor",
        "Periodic",
        "SessionRun",
        "StepCounter",
        "StopAtStep",
        "SummarySaver",
    }


def test_passing_a_type_between_modes_is_a_link_error(tmp_path):
    declarations = """#include <runhook/session/trigger.hpp>
        void take_trigger(const runhook::Trigger&);
        runhook::Trigger make_trigger();
    """
    definitions = """void take_trigger(const runhook::Trigger&) {}
        runhook::Trigger make_trigger() { return runhook::every_steps(1); }
    """
    caller = "int main() { take_trigger(make_trigger()); }"

    def compile_object(name, source, *flags):
        run_command(
            [*COMPILE, *flags, "-c", "-o", tmp_path / name, *STDIN], input=declarations + source
        )
        return tmp_path / name

    link = [*COMPILE, "-o", tmp_path / "program", compile_object("main.o", caller, SEPARATE)]
    libraries = [BUILD / "librunhook_compiled.a", "-lfmt"]
    run_command([*link, compile_object("separate.o", definitions, SEPARATE), *libraries])
    errors = run_command(
        [*link, compile_object("header_only.o", definitions), *libraries], exit_code=1
    ).stderr
    # A return type is not part of a function's symbol, so make_trigger relies on the ABI tag.
    assert set(re.findall(r"undefined reference to .(\w+)", errors)) == {
        "take_trigger",
        "make_trigger",
    }


def test_every_snippet_compiles_or_is_taken_from_an_example():
    examples = " ".join(
        "".join(path.read_text().split()) for path in SOURCE.glob("examples/**/*pp")
    )
    source = (SOURCE / "tests/project/snippet_context.hpp").read_text().replace("#pragma once", "")
    snippets = [
        code
        for page in PAGES
        for code in re.findall(r"```cpp\n(.*?)```", page.read_text(), re.DOTALL)
    ]
    assert "int main()" in snippets[0]
    assert "".join(snippets[0].split()) in examples
    for index, code in enumerate(snippets):
        if "".join(code.split()) not in examples:
            at_top_level = code.startswith(("struct", "class"))
            source += code if at_top_level else f"void f{index}() {{\n{code}}}\n"
    [cuda_headers] = TOOLS.parent.glob("targets/*-linux/include")
    run_command([*CHECK, SEPARATE, "-isystem", cuda_headers, *STDIN], input=source)


def read_prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_relative_link_resolves():
    broken_links = []
    for page in [*PAGES, SOURCE / "CHANGELOG.md"]:
        prose = re.sub(r"`[^`]*`", "", read_prose(page))
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in list_anchors(target)):
                broken_links.append(f"{page.name}: {link}")
    assert broken_links == []
