"""Prints the metadata of a module's tools, for `bindTool`."""

import argparse
import contextlib
import json
import sys
from importlib import metadata

from . import describe

parser = argparse.ArgumentParser(prog="python -m toolbay", description=__doc__)
parser.add_argument("module", help="the module that holds the tools")
parser.add_argument("--package", required=True, help="the name under which pip installs it")
parser.add_argument("--version", help="its exact version; by default, that of the installed package")
arguments = parser.parse_args()

try:
    version = arguments.version or metadata.version(arguments.package)
except metadata.PackageNotFoundError:
    parser.error(f"{arguments.package} is not installed, so give its --version")
# What a module prints as it loads must not end up in the JSON.
with contextlib.redirect_stdout(sys.stderr):
    tools = describe(arguments.module, package=arguments.package, version=version)
if not tools:
    parser.error(f"{arguments.module} has no function that is marked with @tool")
print(json.dumps(tools, indent=2))
