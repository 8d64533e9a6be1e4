import { JsonError, JsonScanner, NOTHING_WITHIN } from '../json-scanner.ts';

const ASKING = ',"stream_options":{"include_usage":true}';
// Options that are longer or more repeated than this are not a real client's.
const LONGEST_OPTIONS = 4096;
const MOST_REPEATS = 16;
const STEP_BYTES = 2 ** 12;

/** Runs a small step of work, now or when there is time for it. */
export type RunStep = (step: () => void) => void | Promise<void>;

type Span = [start: number, end: number];

/**
 * Edits a JSON body so that it asks for the usage of its stream. Every other byte stays as it is,
 * since writing it afresh would round a long integer such as a seed. Undefined if it is no object.
 */
export async function askingForUsage(
  body: readonly Buffer[],
  run: RunStep,
): Promise<Buffer[] | undefined> {
  const { objects, options } = await spansIn(body, run);
  const [object] = objects;
  if (object === undefined || objects.length > 1 || options.length > MOST_REPEATS) return undefined;
  const closingBrace = object[1] - 1;
  const edits: [Span, string][] =
    options.length > 0
      ? options.map((span) => [span, withUsage(body, span)])
      : [[[closingBrace, closingBrace], ASKING]];
  const edited: Buffer[] = [];
  let at = 0;
  for (const [[start, end], text] of edits) {
    edited.push(...slice(body, [at, start]), Buffer.from(text));
    at = end;
  }
  return [...edited, ...slice(body, [at, Number.POSITIVE_INFINITY])];
}

/** Where the outermost objects and their `stream_options` lie, in bytes. */
async function spansIn(
  body: readonly Buffer[],
  run: RunStep,
): Promise<Record<'objects' | 'options', Span[]>> {
  const [objects, options]: [Span[], Span[]] = [[], []];
  const scanner = new JsonScanner({
    wants: (path) => (path.length === 0 ? 0 : NOTHING_WITHIN),
    value() {},
    span(path, depth, start, end, isObject) {
      const isOptions = depth === 1 && path[0] === 'stream_options';
      const found = isOptions ? options : depth === 0 && isObject ? objects : undefined;
      if (found && found.length <= MOST_REPEATS) found.push([start, end]);
    },
  });
  try {
    for (const piece of body)
      for (let at = 0; at < piece.length; at += STEP_BYTES)
        await run(() => scanner.push(piece.subarray(at, at + STEP_BYTES)));
    scanner.end();
    return { objects, options };
  } catch (error) {
    if (error instanceof JsonError) return { objects: [], options: [] };
    throw error;
  }
}

function withUsage(body: readonly Buffer[], [start, end]: Span): string {
  let options: unknown;
  try {
    if (end - start <= LONGEST_OPTIONS)
      options = JSON.parse(Buffer.concat(slice(body, [start, end])).toString());
  } catch {
    // The scanner also takes words such as NaN, and those options are simply replaced.
  }
  return JSON.stringify({ ...(typeof options === 'object' && options), include_usage: true });
}

function slice(pieces: readonly Buffer[], [start, end]: Span): Buffer[] {
  let offset = 0;
  return pieces.flatMap((piece) => {
    const part = piece.subarray(Math.max(0, start - offset), Math.max(0, end - offset));
    offset += piece.length;
    return part.length > 0 ? [part] : [];
  });
}
