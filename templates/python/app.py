import json

import wit_world
from wit_world import exports
from wit_world.imports import host
from wit_world.imports.types import Invocation

TOOL = {
    "name": "my_tool",
    "description": "Counts the words in a text.",
    "input": {
        "type": "object",
        "properties": {"text": {"type": "string", "description": "The text to count the words of."}},
        "required": ["text"],
        "additionalProperties": False,
    },
}


class WitWorld(wit_world.WitWorld):
    def run(self, input: Invocation) -> str:
        text = json.loads(input.input_json)["text"]
        host.emit("progress", json.dumps({"characters": len(text)}))
        return json.dumps({"words": len(text.split())})


class Describe(exports.Describe):
    def describe(self) -> str:
        return json.dumps(TOOL)
