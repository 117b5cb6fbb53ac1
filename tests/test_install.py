"""The installed library, as a program outside the tree finds it."""

import re
import shutil
from pathlib import Path

from harness import BUILD, ROOT, succeed

PROJECT = """
cmake_minimum_required(VERSION 3.18)
project(outside C)
find_package(tenlo 0.1 REQUIRED)
add_executable(shared needs.c)
target_link_libraries(shared tenlo::tenlo)
add_executable(static needs.c)
target_link_libraries(static tenlo::static)
add_custom_target(check ALL COMMAND tenlo::command --version)
"""


def symbols_of(library, *flags):
    return set(succeed("nm", "--defined-only", "-j", *flags, BUILD / library).split())


def assert_runs(program, env, is_shared):
    assert '@needs("shape")' in succeed(program, ROOT / "examples/needs.tl", env=env)
    assert ("libtenlo.so.0" in succeed("readelf", "--dynamic", program)) == is_shared


def test_the_exported_symbols_are_the_listed_ones():
    listed = set((ROOT / "tests/symbols.txt").read_text().split())
    exported = symbols_of("libtenlo.so", "--dynamic")
    assert not listed - exported, "programs that use these would break"
    assert not exported - listed, "if these are to stay for ever, run `make symbols`"


def test_the_headers_declare_just_what_is_exported():
    headers = "".join(path.read_text() for path in (ROOT / "include/tenlo").glob("*.h"))
    declared = re.findall(r"^TL_API[^(]*\b(\w+)\(", headers, re.M)
    assert set(declared) == symbols_of("libtenlo.so", "--dynamic")


def test_the_static_library_keeps_to_its_prefix():
    names = symbols_of("libtenlo.a", "--extern-only")
    assert "tl_version" in names
    assert not [name for name in names if not name.startswith("tl_")]


def test_each_header_stands_alone_in_c_and_cpp(installed):
    headers = list(Path(installed["CMAKE_PREFIX_PATH"], "include/tenlo").iterdir())
    flags = ["-fsyntax-only", "-Wall", "-Wextra", "-Werror", f"-I{headers[0].parents[1]}"]
    succeed("cc", "-std=c11", "-pedantic", *flags, "-xc", *headers)
    succeed("c++", "-std=c++11", "-pedantic", *flags, "-xc++", *headers)


def test_a_program_builds_with_pkg_config(tmp_path, installed):
    def flags(*more):
        return succeed("pkg-config", "--cflags", "--libs", *more, "tenlo", env=installed).split()

    static = [flag.replace("-ltenlo", "-l:libtenlo.a") for flag in flags("--static")]
    for chosen in flags(), static:
        succeed("cc", ROOT / "examples/needs.c", *chosen, "-o", tmp_path / "needs")
        assert_runs(tmp_path / "needs", installed, is_shared=chosen is not static)


def test_a_program_builds_with_find_package(tmp_path, installed):
    shutil.copy(ROOT / "examples/needs.c", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    succeed("cmake", "-S", tmp_path, "-B", tmp_path / "build", env=installed)
    succeed("cmake", "--build", tmp_path / "build", env=installed)
    assert_runs(tmp_path / "build/shared", installed, is_shared=True)
    assert_runs(tmp_path / "build/static", installed, is_shared=False)
