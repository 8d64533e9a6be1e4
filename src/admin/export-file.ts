import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { createInterface } from 'node:readline';
import { Transform } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { ApiError, badField } from './api-error.ts';
import type { Actor } from './customers/call.ts';
import type { Inspector } from './inspector.ts';

const FORMAT = 1;
const MAX_IMPORT_MIB = 400;
const LINES_PER_PAGE = 200;
const BYTES_PER_PAGE = 2 ** 17;

/** A first line with the format, a line for each record, and a last line that counts those. */
export async function* exportFile(inspector: Inspector, actor: Actor): AsyncGenerator<string> {
  const call = {
    operation: 'export',
    names: [randomUUID()],
    body: undefined,
    idempotencyKey: undefined,
    actor,
  };
  const nextLines = async (query = {}): Promise<string[]> =>
    (await inspector.customers({ ...call, query })).value as string[];
  let lines = await nextLines({ begin: 'true' });
  let count = 0;
  yield `${JSON.stringify({ type: 'weirgate-export', format: FORMAT })}\n`;
  for (; lines.length > 0; lines = await nextLines()) {
    count += lines.length;
    yield `${lines.join('\n')}\n`;
    await nextTurn();
  }
  yield `${JSON.stringify({ type: 'end', count })}\n`;
}

type NumberedLine = [number: number, text: string];

/** Checks the whole file, and only then stores it. */
export async function importFile(
  inspector: Inspector,
  message: IncomingMessage,
  actor: Actor,
): Promise<{ read: number; imported: number }> {
  const lines = await linesOf(message);
  const [first, last] = [objectIn(lines.shift()), objectIn(lines.pop())];
  if (first.type !== 'weirgate-export')
    throw badField('line 1', 'is not the start of a file from /api/export');
  if (first.format !== FORMAT)
    throw badField('line 1: format', 'is from a later version of Weirgate');
  if (last.type !== 'end' || (last.count ?? lines.length) !== lines.length) {
    throw badField(
      'the last line',
      'must be {"type":"end"} with the count of the records: the file may be cut short',
    );
  }
  let imported = 0;
  for (const query of [{ check: 'true' }, {}] as Record<string, string>[]) {
    for (const body of pagesOf(lines)) {
      const call = {
        operation: 'import',
        names: [],
        query,
        body,
        idempotencyKey: undefined,
        actor,
      };
      imported += (await inspector.customers(call)).value as number;
      await nextTurn();
    }
  }
  return { read: lines.length, imported };
}

async function linesOf(message: IncomingMessage): Promise<NumberedLine[]> {
  let bytes = 0;
  const input = new Transform({
    transform(piece: Buffer, _, done) {
      bytes += piece.length;
      const isTooLong = bytes > MAX_IMPORT_MIB * 2 ** 20;
      // Other requests get their turns.
      setImmediate(
        done,
        isTooLong
          ? new ApiError('BODY_TOO_LARGE', `The file may have up to ${MAX_IMPORT_MIB} MiB.`)
          : null,
        piece,
      );
    },
  });
  message.on('error', () => input.destroy(badField('body', 'was cut short'))).pipe(input);
  const lines: NumberedLine[] = [];
  let number = 0;
  for await (const line of createInterface({ input, crlfDelay: Number.POSITIVE_INFINITY })) {
    number++;
    // This also takes off a byte order mark.
    if (line.trim() !== '') lines.push([number, line.trim()]);
  }
  return lines;
}

function objectIn(line: NumberedLine | undefined): Record<string, unknown> {
  try {
    return JSON.parse(line?.[1] ?? '') ?? {};
  } catch {
    return {};
  }
}

function* pagesOf(lines: readonly NumberedLine[]): Generator<NumberedLine[]> {
  for (let at = 0; at < lines.length; ) {
    const start = at;
    for (
      let bytes = 0;
      at < lines.length && at - start < LINES_PER_PAGE && bytes < BYTES_PER_PAGE;
      at++
    )
      bytes += lines[at]?.[1].length ?? 0;
    yield lines.slice(start, at);
  }
}
