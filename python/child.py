"""The program that `pythonEnv` starts. Its arguments name the environment variables that it was given."""

import os
import sys

from toolbay._serve import serve

if __name__ == "__main__":
    # Python sets a few for itself, such as LC_CTYPE.
    given = {name.upper() for name in sys.argv[1:]}
    if os.name == "nt":
        # Node always passes it there, as sockets, and so asyncio, can't start without it.
        given.add("SYSTEMROOT")
    for name in list(os.environ):
        if name.upper() not in given:
            del os.environ[name]
    del sys.argv[1:]
    serve()
