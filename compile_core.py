"""Compiles the Cython modules in place, if they have changed. It needs Cython and setuptools."""

import os
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

SOURCE = Path("models")
RUNTIME = "tigon_models.kernels._cython"  # Cython's own code, which every module would repeat
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": True,  # no request and no stored model can read outside an array
    "nonecheck": True,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "binding": False,
    "show_performance_hints": False,
}
# None ties the result to this processor: see simd.h.
FLAGS = ["-O2", "-g0", "-fopenmp-simd", "-ffp-contract=fast", "-fno-math-errno"]


def require_tools() -> None:
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")[0]
    if not shutil.which(compiler):
        sys.exit(f"Tigon needs a C compiler, and {compiler} is missing: apt install gcc libc6-dev")
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        sys.exit("Tigon needs Python's C headers, and they are missing: apt install python3-dev")


def compile_core() -> None:
    from Cython.Build import cythonize
    from setuptools import Distribution, Extension

    sources = {
        ".".join(path.relative_to(SOURCE).with_suffix("").parts): [str(path)]
        for path in sorted(SOURCE.rglob("*.pyx"), key=lambda path: -path.stat().st_size)
    } | {RUNTIME: []}
    for built in SOURCE.rglob("*.so"):  # one that outlived its source would still be imported
        if ".".join([*built.parent.parts[1:], built.name.split(".")[0]]) not in sources:
            built.unlink()
    cores = os.cpu_count() or 1
    extensions = cythonize(
        [Extension(name, paths, extra_compile_args=FLAGS) for name, paths in sources.items()],
        build_dir="build",
        include_path=[str(SOURCE)],
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=RUNTIME,
        nthreads=cores,
        quiet=True,
    )
    distribution = Distribution({"ext_modules": extensions, "package_dir": {"": str(SOURCE)}})
    distribution.get_option_dict("build_ext").update(
        inplace=(__file__, True), parallel=(__file__, cores)
    )
    distribution.run_command("build_ext")


if __name__ == "__main__":
    os.chdir(Path(__file__).parent)
    require_tools()
    compile_core()
