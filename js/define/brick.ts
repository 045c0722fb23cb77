/** What a tool's context has of the brick that the tool is attached to. */
export interface ContextBrick {
  readonly name: string;
}
