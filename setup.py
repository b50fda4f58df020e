"""Builds the two extension modules: the native one from C, and the core from its Python source."""

import runpy
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

C_FOLDER = Path("ftgo/_core/c")
OPTIONS = {
    "include_dirs": [str(C_FOLDER)],
    "depends": [str(path) for path in C_FOLDER.glob("*.h")],
    "extra_compile_args": [
        "-O3",
        "-fno-plt",
        "-fvisibility=hidden",
        "-Wno-unused",
        "-fno-lto",
        "-Wno-misleading-indentation",
        "-Wno-stringop-overflow",
        "-Wno-array-bounds",
    ],
}


class BuildExtensions(build_ext):
    def build_extension(self, ext: Extension) -> None:
        if not ext.sources:
            translate = runpy.run_path("build_core.py")["translate"]
            ext.sources = [str(translate(Path(self.build_temp)))]
        super().build_extension(ext)


setup(
    cmdclass={"build_ext": BuildExtensions},
    ext_modules=[
        Extension("ftgo._core.native", sorted(map(str, C_FOLDER.glob("*.c"))), **OPTIONS),
        Extension("ftgo._core.compiled", [], define_macros=[("CYTHON_WITHOUT_ASSERTIONS", "1")], **OPTIONS),
    ],
)
