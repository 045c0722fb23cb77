"""A tool in Python that counts words. It reports progress, and ends through `finish`."""

import json
from collections import Counter

import wit_world
from wit_world.imports import host
from wit_world.imports.types import Invocation


class WitWorld(wit_world.WitWorld):
    def run(self, input: Invocation) -> str:
        words = json.loads(input.input_json)["text"].lower().split()
        host.emit("progress", json.dumps({"words": len(words)}))
        value = {"words": len(words), "commonest": Counter(words).most_common()[:3]}
        host.finish(json.dumps({"status": "ok", "value": value}))
        return "null"
