import { toWire } from '../../core/text.ts';
import { readWholeNumber } from '../../core/values.ts';
import { parseHeaderName } from '../../http/headers.ts';
import type { Refusal } from '../../http/refusal.ts';
import { isMap } from '../../limiter/charges.ts';
import { misspellingIn } from '../../policy/refusals.ts';

const FRAMING_HEADERS = ['content-length', 'transfer-encoding', 'connection'];

/** Reads the option `refusal`. What it leaves out is absent, so that another's can stand. */
export function readRefusal(given: unknown): Refusal {
  if (!isMap(given)) throw new RangeError('must be a map of status, headers and body');
  const { status, headers, body, ...others } = given;
  const [stray] = Object.keys(others);
  if (stray !== undefined) throw new RangeError(`"${stray}" is not one of status, headers, body`);
  const refusal = {
    ...(status !== undefined && { status: readWholeNumber(status, 400, 599) }),
    ...(headers !== undefined && { headers: readHeaders(headers) }),
    ...(body !== undefined && { body: readBody(body) }),
  };
  const misspelling = misspellingIn(refusal);
  if (misspelling) throw new RangeError(misspelling);
  return refusal;
}

function readHeaders(headers: unknown): Map<string, string> {
  if (!isMap(headers)) throw new RangeError('headers must be a map of names to values');
  return new Map(
    Object.entries(headers).map(([written, value]) => {
      const name = parseHeaderName(written);
      if (FRAMING_HEADERS.includes(name)) throw new RangeError(`${name} is the server's to set`);
      const isText = typeof value === 'string' || typeof value === 'number';
      if (!isText || /\p{Cc}/u.test(`${value}`))
        throw new RangeError(`${name} must be one line of text`);
      return [name, toWire(`${value}`)];
    }),
  );
}

function readBody(body: unknown): Refusal['body'] {
  if (typeof body === 'string') return { text: toWire(body), isJson: false };
  if (isMap(body)) return { text: toWire(JSON.stringify(body)), isJson: true };
  throw new RangeError('body must be text or a map. To make one for each request, use onRefusal');
}
