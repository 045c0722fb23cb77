// Finds the author's file and line for a place in a bundle. The runner uses this too, and could never decode a source map
// in the time that a call takes.

/** The bundle, as stretches that each come from one line of the author's, or from one file of a dependency. */
export interface LineTable {
  readonly files: readonly string[];
  /** Where each starts in the bundle, counted from 1, and its source. That `line` is 0 in a dependency. */
  readonly stretches: readonly (readonly [bundleLine: number, column: number, file: number, line: number])[];
}

const PLACE = /bundle\.js:(\d+):(\d+)/g;

function sourceOf({ files, stretches }: LineTable, atLine: number, atColumn: number): [file?: string, line?: number] {
  const found = stretches.findLast(([line, column]) => line < atLine || (line === atLine && column <= atColumn));
  const file = found && files[found[2]];
  return file === undefined ? [] : found?.[3] ? [file, found[3]] : [file];
}

/** The innermost of the author's own lines in a stack, or else the innermost dependency. */
export function placeIn(stack: string, table: LineTable): string | undefined {
  const frames = Array.from(stack.matchAll(PLACE), ([, line, column]) => sourceOf(table, Number(line), Number(column)));
  return (frames.find(([, line]) => line) ?? frames.find(([file]) => file))?.join(":");
}

export function withAuthorsLines(text: string, table: LineTable): string {
  return text.replace(PLACE, (place) => placeIn(place, table) ?? place);
}
