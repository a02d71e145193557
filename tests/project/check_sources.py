"""Runs clang-tidy on every source file, and compiles every header alone with warnings as errors.

Parsing the library and its dependencies takes most of the time, so clang-tidy analyses a few unity
files, and the headers are compiled after one precompiled header.

Usage: check_sources.py TOOLS_ENVIRONMENT BUILD_DIRECTORY
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
INCLUDE = SOURCE / "include"
SEPARATE = "-DRUNHOOK_SEPARATE_COMPILATION"
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]

# The header that declares each common name. The precompiled header would hide its absence.
STANDARD_NAMES = "array|atomic|chrono|deque|expected|filesystem|map|optional|set|span|string|vector"
REQUIRED_INCLUDES = {f"std::{name}": name for name in STANDARD_NAMES.split("|")} | {
    "fmt::format": "fmt/format.h",
    "std::function": "functional",
    "std::shared_ptr": "memory",
    "std::string_view": "string_view",
    "std::unique_ptr": "memory",
}

# The sources that clang-tidy analyses in header-only mode. It analyses the others with SEPARATE.
HEADER_ONLY_SOURCES = {
    SOURCE / "tests/project/compile_modes/header_only_unit.cpp",
    SOURCE / "tests/project/compile_modes/main.cpp",
}
# Clang 22 has no reflection, so only GCC's warnings check these.
REFLECTION_FILES = {
    SOURCE / "tests/adapters/reflection_test.cpp",
    INCLUDE / "runhook/adapters/reflection.hpp",
}
WINDOWS_HEADERS = {"<io.h>", "<process.h>", "<windows.h>"}

INCLUDE_DIRECTIVE = re.compile(r'^#include (["<])([^">]+).*', re.MULTILINE)

Check = Callable[[], bool]


def run_check(*command: str | Path, transform_output: Callable[[str], str] = str) -> bool:
    """Returns whether `command` succeeded, and prints its output if it did not."""
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        print(shlex.join(map(str, command)), transform_output(result.stdout), sep="\n", flush=True)
    return result.returncode == 0


def get_standard_library_flags(compiler: str) -> list[str]:
    """Makes Clang use the standard library of `compiler` instead of the system's default."""
    command = [compiler, "-E", "-v", "-xc++", os.devnull]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    directories = re.findall(r"^ (/\S*/c\+\+\S*)$", output, re.MULTILINE)
    return ["-nostdinc++", *(f"-isystem{directory}" for directory in directories)]


def get_dependency_flags(tools: Path, build_directory: Path) -> list[str]:
    command = ["pkg-config", "--cflags-only-I", "eigen3", "ompi-c"]
    flags = subprocess.check_output(command, text=True).split()
    torch = build_directory / "tool_headers"
    directories = [*(flag[2:] for flag in flags), torch, torch / "torch/csrc/api/include"]
    directories += tools.glob("targets/*-linux/include")  # CUDA.
    return ["-DOMPI_SKIP_MPICXX", *(f"-isystem{directory}" for directory in directories)]


def create_unity_lines(sources: list[Path]) -> list[tuple[str, str]]:
    """Returns each line of a unity file of `sources`, after its original `path:line`.

    The sources are concatenated instead of included, since some checks apply only to the main file.
    All #include directives come first, so that each program can be put in a namespace of its own.
    """
    directives: dict[str, str] = {}
    lines = []
    for index, source in enumerate(sources):
        text = source.read_text()
        for match in INCLUDE_DIRECTIVE.finditer(text):
            sibling = source.parent / match[2]
            name = f'"{sibling.resolve()}"' if sibling.is_file() else f"<{match[2]}>"
            if name not in WINDOWS_HEADERS:
                line_number = text.count("\n", 0, match.start()) + 1
                directives.setdefault(f"#include {name}", f"{source}:{line_number}")
        prefix = suffix = ""
        if re.search(r"^int main\(", text, re.MULTILINE):
            # A namespace that the program reopens must still have the names from its headers.
            names = sorted(set(re.findall(r"^namespace (\w+) \{", text, re.MULTILINE)))
            prefix = "".join(f"namespace {n} {{ using namespace ::{n}; }} " for n in names)
            prefix, suffix = f"namespace program_{index} {{ {prefix}", "}"
        body = [prefix, *INCLUDE_DIRECTIVE.sub("", text).splitlines(), suffix]
        lines += [(f"{source}:{number}", line) for number, line in enumerate(body)]
    return [(location, directive) for directive, location in directives.items()] + lines


def check_unity_file(clang_tidy: list[str], flags: list[str], sources: list[Path]) -> bool:
    locations, lines = zip(*create_unity_lines(sources), strict=True)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "unity.cpp")
        path.write_text("\n".join(lines) + "\n")

        def restore_locations(output: str) -> str:
            pattern = rf"{re.escape(str(path))}:(\d+)"
            return re.sub(pattern, lambda match: locations[int(match[1]) - 1], output)

        return run_check(*clang_tidy, path, "--", *flags, transform_output=restore_locations)


def create_tidy_checks(tools: Path, flags: list[str]) -> Iterator[Check]:
    clang_tidy = [str(tools / "bin/clang-tidy"), "--quiet", f"--config-file={SOURCE}/.clang-tidy"]
    # In a namespace, `main` has no implicit return value.
    flags = [*flags, f"-I{SOURCE}/tests", '-DRUNHOOK_TEST_DATA=""', "-Wno-return-type"]
    flags.append('-DRUNHOOK_CLI_VERSION=""')
    paths = {
        path
        for name in ["src", "examples", "tests", "tools"]
        for path in SOURCE.glob(f"{name}/**/*.cpp")
    }
    sources = sorted(paths - HEADER_ONLY_SOURCES - REFLECTION_FILES)
    tests = [
        path
        for path in sources
        if path.name.endswith("_test.cpp") and "adapters" not in path.parts[-2:]
    ]
    others = [path for path in sources if path not in tests]
    yield partial(check_unity_file, clang_tidy, [*flags, SEPARATE], tests)
    yield partial(check_unity_file, clang_tidy, [*flags, SEPARATE], others)
    # The file above includes the whole library, which clang-tidy skips here as a system header.
    header_only_flags = [*flags, f"-isystem{INCLUDE}"]
    yield partial(check_unity_file, clang_tidy, header_only_flags, sorted(HEADER_ONLY_SOURCES))


def get_implementation(header: Path) -> Path:
    return header.with_name(f"{header.stem}-inl.hpp")


@cache
def list_direct_includes(header: Path) -> list[str]:
    """Returns the names that `header` includes unconditionally."""
    names, depth = [], 0
    for line in header.read_text().splitlines():
        depth += line.startswith("#if") - line.startswith("#endif")
        if depth == 0 and (match := INCLUDE_DIRECTIVE.match(line)):
            names.append(match[2])
    return names


def find_includes(header: Path, is_header_only: bool) -> set[str]:
    """Returns the names that `header` includes unconditionally, directly or indirectly."""
    found: set[str] = set()
    pending = [header]
    while pending:
        path = pending.pop()
        names = set(list_direct_includes(path))
        if is_header_only and (implementation := get_implementation(path)).exists():
            names |= set(list_direct_includes(implementation)) - {str(path.relative_to(INCLUDE))}
        pending += [INCLUDE / name for name in names - found if name.startswith("runhook/")]
        found |= names
    return found


def check_required_includes(header: Path) -> bool:
    code = re.sub(r"//.*", "", header.read_text())
    names = set(re.findall(r"\b\w+::\w+", code)) & REQUIRED_INCLUDES.keys()
    missing = {REQUIRED_INCLUDES[name] for name in names} - find_includes(
        header, is_header_only=False
    )
    for name in sorted(missing):
        print(f"{header}: error: missing #include <{name}>", flush=True)
    return not missing


def create_header_checks(compile_command: list[str], directory: Path) -> Iterator[Check]:
    """Each header compiles alone, followed by its -inl.hpp. tests/portability covers os/windows.

    Header-only mode compiles the same text in the same order unless a header is in an include
    cycle through an -inl.hpp, so only those headers are compiled in both modes.
    """
    paths = sorted(set(INCLUDE.rglob("*.hpp")) - REFLECTION_FILES)
    headers = [path for path in paths if path.parent.name != "windows"]
    names = {name for header in headers for name in list_direct_includes(header)}
    prefix, precompiled = directory / "prefix.hpp", directory / "prefix.pch"
    standard_headers = sorted(name for name in names - {"armadillo"} if re.fullmatch(r"\w+", name))
    prefix.write_text(
        "".join(f"#include <{name}>\n" for name in [*standard_headers, "fmt/format.h"])
    )
    precompile = ["-fpch-instantiate-templates", "-xc++-header", str(prefix), f"-o{precompiled}"]
    subprocess.run([*compile_command, *precompile], check=True)

    command = [
        *compile_command,
        "-fsyntax-only",
        "-include-pch",
        str(precompiled),
        "-xc++",
        os.devnull,
    ]
    for header in headers:
        yield partial(check_required_includes, header)
        if header.name.endswith("-inl.hpp"):
            continue
        files = [path for path in [header, get_implementation(header)] if path.exists()]
        yield partial(run_check, *command, SEPARATE, *(f"-include{path}" for path in files))
        if str(header.relative_to(INCLUDE)) in find_includes(header, is_header_only=True):
            yield partial(run_check, *command, f"-include{header}")


def main(tools: Path, build_directory: Path) -> int:
    cmake_cache = (build_directory / "CMakeCache.txt").read_text()
    [compiler] = re.findall(r"^CMAKE_CXX_COMPILER:\w+=(.*)", cmake_cache, re.MULTILINE)
    flags = ["-std=c++23", f"-I{INCLUDE}", *WARNINGS, *get_standard_library_flags(compiler)]
    flags += get_dependency_flags(tools, build_directory)
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(os.cpu_count()) as pool:
        checks = [
            *create_tidy_checks(tools, flags),
            *create_header_checks([str(tools / "bin/clang++-22"), *flags], Path(directory)),
        ]
        results = list(pool.map(lambda check: check(), checks))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]).resolve()))
