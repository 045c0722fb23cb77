// For an app's own tests: a model that says what it is told to, with no network and no key.

export type { Script, ScriptedCall, ScriptedReply, ScriptedRequest, ScriptedStep } from "./script.js";
export { type ScriptedModel, scriptedModel } from "./scripted-model.js";
