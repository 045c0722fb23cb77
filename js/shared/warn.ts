/** Tells the app's developer of something that only they can fix. */
export function warn(code: string, message: string): void {
  process.emitWarning(message, { type: "ToolbayWarning", code });
}
