"""Adds the compiled core to a wheel or an editable install."""

import subprocess
import sys
import sysconfig
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompiledCore(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if status := subprocess.call([sys.executable, "compile_core.py"], cwd=self.root):
            sys.exit(status)  # it has said why
        build_data.update(pure_python=False, infer_tag=True)
        build_data["artifacts"].append(f"*{sysconfig.get_config_var('EXT_SUFFIX')}")
