import { scriptedModel } from "toolbay/testing";

// The small model has nothing to say, so an ask that goes to it fails.
export const smallModel = scriptedModel([]);
export const largeModel = scriptedModel(["I'm sorry to hear that."]);
