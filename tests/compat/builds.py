"""Builds of the project, and processes that take their parts from more than one."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import workers

OTHER_HASH = "0123456789ab"


@dataclass(frozen=True)
class Build:
    """A build folder. Its parts find their libraries in it by their run paths."""

    folder: Path

    @property
    def library(self):
        return self.folder / "lib/libcudaipc.so.1"

    @property
    def engine(self):
        (engine,) = self.folder.glob("lib/libcudaipc-engine-*.so")
        return engine

    @property
    def plugin(self):
        return self.folder / "gst/cudaipc/libgstcudaipc.so"

    @property
    def extension(self):
        (extension,) = self.folder.glob("python/cudaipc/_native*.so")
        return extension

    @property
    def sources(self):
        """For a build that ./run has made."""
        return self.folder.parents[1]

    @property
    def source_hash(self):
        return self.engine.stem.rpartition("-")[2]

    def as_if_from_other_sources(self, folder):
        """A copy with another hash wherever the linker has written it, which spares a build."""
        package = self.extension.parent
        ignored = shutil.ignore_patterns("*.p", "__pycache__")
        shutil.copytree(package, folder / package.relative_to(self.folder), ignore=ignored)
        for file in (self.library, self.engine, self.plugin, self.extension):
            copy = folder / str(file.relative_to(self.folder)).replace(self.source_hash, OTHER_HASH)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(
                file.read_bytes().replace(self.source_hash.encode(), OTHER_HASH.encode())
            )
        return Build(folder)


def environment(lab, plugin, package):
    """The variables for a process that has the plugin of one build and the package of another."""
    env = lab.environment()
    today = lab.runtime.build
    libraries = [each for each in env["LD_LIBRARY_PATH"].split(":") if Path(each) != today / "lib"]
    env["LD_LIBRARY_PATH"] = ":".join(libraries)
    env["PYTHONPATH"] = f"{package.folder / 'python'}:{workers.SUPPORT}"
    if plugin.folder != today:
        env["GST_PLUGIN_PATH"] = f"{today / 'tests/support/kit'}:{plugin.plugin.parent}"
        env["GST_REGISTRY"] = os.fspath(lab.folder / "other-registry.bin")
        del env["GST_REGISTRY_UPDATE"]
    return env


def start_in_one_process(lab, plugin, package, first, library=None, status=0):
    """Runs one_process.py."""
    script = Path(__file__).with_name("one_process.py")
    arguments = [first, lab.folder, lab.transport.mode, *([library] if library else [])]
    env = environment(lab, plugin, package)
    return workers.Program(lab, sys.executable, script, *arguments, env=env, status=status)


def libraries_used_by(process):
    return {Path(line) for line in process.finish().splitlines()}
