"""Builds the README's first program outside the checkout, with each method that the docs offer."""

import os
import re
import shutil

import pytest

from conftest import BUILD, SOURCE, run_command

COMPILER = os.environ.get("CXX", "c++")
CONSUMER = SOURCE / "tests/project/consumer"


@pytest.fixture
def program(tmp_path):
    path = tmp_path / "first.cpp"
    path.write_text(
        re.search(r"```cpp\n(.*?)```", (SOURCE / "README.md").read_text(), re.DOTALL)[1]
    )
    return path


@pytest.fixture(scope="module")
def moved_prefix(tmp_path_factory):
    """The contents of CPack's archive."""
    root = tmp_path_factory.mktemp("package")
    run_command(["cpack", "--config", BUILD / "CPackConfig.cmake", "-B", root])
    shutil.unpack_archive(root / "runhook-0.2.0-Linux.tar.gz", root, filter="data")
    [package] = root.glob("runhook_0.2.0_*.deb")
    assert "./usr/bin/runhook" in run_command(["dpkg", "--contents", package]).stdout
    return (root / "runhook-0.2.0-Linux").rename(root / "moved")


@pytest.fixture
def old_compiler(tmp_path):
    """The compiler, identifying itself as GCC 15."""
    path = tmp_path / "g++-15"
    path.write_text(f'#!/bin/sh\nexec "{COMPILER}" -w -U__clang__ -U__GNUC__ -D__GNUC__=15 "$@"\n')
    path.chmod(0o755)
    return path


def copy_source_tree(destination):
    ignored = shutil.ignore_patterns("build*", "runs", ".git")
    return shutil.copytree(SOURCE, destination, ignore=ignored)


def assert_program_trains(executable):
    directory = executable.with_name(f"{executable.name}_output")
    directory.mkdir()
    assert "step 1000: loss" in run_command([executable], cwd=directory).stderr


def assert_command_works(command, program):
    assert run_command([command, "--version"]).stdout == "0.2.0\n"
    runs = [
        program.parent / f"build/{mode}_program_output/runs/first"
        for mode in ["header_only", "compiled"]
    ]
    assert "finished" in run_command([command, "status", runs[0]]).stdout
    run_command([command, "diff", *runs])


def assert_both_targets_work(program, method, origin, *compiled_options):
    build = program.parent / "build"
    configure = ["cmake", "-S", CONSUMER, "-B", build, "-G", "Ninja", f"-DMETHOD={method}"]
    configure += [f"-DORIGIN={origin}", f"-DPROGRAM={program}", "-DCMAKE_CXX_FLAGS=-DCONSUMER_FLAG"]
    # With relative paths, add_subdirectory and FetchContent share their entries in the cache.
    # ccache skips commands with module flags, so only find_package keeps CMake's default scanning.
    if method != "find_package":
        configure.append("-DCMAKE_CXX_SCAN_FOR_MODULES=OFF")
    environment = os.environ | {
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "CCACHE_BASEDIR": str(program.parent),
    }

    def build_consumer(*options):
        run_command([*configure, *options], env=environment)
        return run_command(["cmake", "--build", build, "-v", "-j1"], env=environment).stdout

    assert "runhook.cpp" not in build_consumer("-DLINK_COMPILED=OFF")
    assert_program_trains(build / "header_only_program")

    commands = build_consumer("-DLINK_COMPILED=ON", *compiled_options).splitlines()
    [library_command] = [command for command in commands if command.endswith("/runhook.cpp")]
    assert "-DCONSUMER_FLAG" in library_command
    assert_program_trains(build / "compiled_program")
    run_command([build / "shared_library/shared_library_program"], cwd=build)


def test_find_package_in_a_moved_prefix(program, moved_prefix):
    assert_both_targets_work(program, "find_package", moved_prefix)
    assert_command_works(moved_prefix / "bin/runhook", program)


def test_header_only_install_needs_no_other_package(tmp_path):
    options = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ["GTest", "CLI11"]]
    run_command(["cmake", "-S", SOURCE, "-B", tmp_path / "build", "-DBUILD_TESTING=OFF", *options])
    run_command(["cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "prefix"])
    assert sorted(path.name for path in (tmp_path / "prefix").iterdir()) == ["include", "share"]


def test_add_subdirectory(program, tmp_path):
    source = copy_source_tree(tmp_path / "build/_deps/runhook-src")
    assert_both_targets_work(program, "add_subdirectory", source)


def test_fetch_content_from_git(program, tmp_path):
    repository = copy_source_tree(tmp_path / "repository")
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in [["init", "-b", "main"], ["add", "."], ["commit", "-m", "Copy"]]:
        run_command(git + arguments)
    assert_both_targets_work(
        program, "FetchContent", repository.as_uri(), "-DRUNHOOK_CLI=ON", "-DRUNHOOK_INSTALL=ON"
    )
    run_command(["cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "prefix"])
    assert_command_works(tmp_path / "prefix/bin/runhook", program)


def test_pkg_config(program, moved_prefix):
    environment = os.environ | {"PKG_CONFIG_PATH": str(moved_prefix / "share/pkgconfig")}
    query = ["pkg-config", "--cflags", "--libs", "runhook"]
    flags = run_command(query, env=environment).stdout.split()
    run_command([COMPILER, "-std=c++23", program, *flags, "-o", program.with_suffix("")])
    assert_program_trains(program.with_suffix(""))


@pytest.mark.parametrize("method", ["add_subdirectory", "find_package"])
def test_cmake_rejects_old_compiler_with_one_error(tmp_path, moved_prefix, old_compiler, method):
    origin = moved_prefix if method == "find_package" else SOURCE
    options = [f"-DMETHOD={method}", f"-DORIGIN={origin}", f"-DCMAKE_CXX_COMPILER={old_compiler}"]
    errors = run_command(["cmake", "-S", CONSUMER, "-B", tmp_path, *options], exit_code=1).stderr
    assert errors.count("CMake Error") == 1
    expected = (
        f"runhook requires GCC 16 or later, or Clang 22 or later, but {old_compiler} is GCC 15"
    )
    assert expected in " ".join(errors.split())


@pytest.mark.parametrize("script", ["examples/run.sh", "tests/run.sh", "tests/benchmarks/run.sh"])
def test_script_rejects_old_compiler_with_one_line(old_compiler, script):
    environment = os.environ | {"CXX": str(old_compiler)}
    [error] = run_command([SOURCE / script], exit_code=1, env=environment).stderr.splitlines()
    assert error.startswith(
        f"runhook requires GCC 16 or later, or Clang 22 or later, but '{old_compiler}'"
    )
