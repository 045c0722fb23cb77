import { sendable } from "../agent/model-reply.js";

/** A framework goes by a call's name alone, so one in another's namespace gets a name that it will answer as unknown. */
export const foreignName = (namespace: string, name: string): string => sendable(`${namespace}__${name}`);
