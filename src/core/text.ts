// Plumbing that works off Node too.

const encoder = /* @__PURE__ */ new TextEncoder();
const decoder = /* @__PURE__ */ new TextDecoder('utf-8', { ignoreBOM: true });

export const utf8Of = (text: string): Uint8Array => encoder.encode(text);

export const fromUtf8 = (bytes: Uint8Array): string => decoder.decode(bytes);

/** The text of a header or a path has one character for each byte. */
export function bytesOf(wireText: string): Uint8Array {
  const bytes = new Uint8Array(wireText.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = wireText.charCodeAt(i);
  return bytes;
}

export const fromWire = (wireText: string): string => decoder.decode(bytesOf(wireText));

export const isAscii = (text: string): boolean => !/[\u0080-\uffff]/.test(text);

export function toWire(text: string): string {
  if (isAscii(text)) return text;
  const bytes = utf8Of(text);
  let wireText = '';
  // A call takes only so many arguments.
  for (let at = 0; at < bytes.length; at += 8192)
    wireText += Reflect.apply(String.fromCharCode, null, bytes.subarray(at, at + 8192));
  return wireText;
}

/** NFKC. Sorting a run of accents takes quadratic time, so long runs are first split, as Unicode advises. */
export const compatibleForm = (text: string): string =>
  isAscii(text) ? text : text.replace(/[\p{M}\uff9e\uff9f]{30}/gu, '$&\u034f').normalize('NFKC');

const PERCENT = 0x25;
const HEX_DIGITS = /* @__PURE__ */ Int8Array.from({ length: 256 }, (_, byte) =>
  '0123456789abcdef'.indexOf(String.fromCharCode(byte).toLowerCase()),
);
// Making a buffer for each short text would cost more than decoding it.
const scratch = /* @__PURE__ */ new Uint8Array(3 * 1024);

/** Leaves a malformed escape as it is. `decodeURIComponent` would throw, which is slow. */
export function percentDecode(text: string): string {
  if (!text.includes('%')) return text;
  const bytes = 3 * text.length <= scratch.length ? scratch : new Uint8Array(3 * text.length);
  const { written } = encoder.encodeInto(text, bytes);
  let length = 0;
  for (let at = 0; at < written; at++) {
    let byte = bytes[at] as number;
    if (byte === PERCENT && at + 2 < written) {
      const high = HEX_DIGITS[bytes[at + 1] as number] as number;
      const low = HEX_DIGITS[bytes[at + 2] as number] as number;
      if (high >= 0 && low >= 0) {
        byte = high * 16 + low;
        at += 2;
      }
    }
    bytes[length++] = byte;
  }
  return length === written ? text : decoder.decode(bytes.subarray(0, length));
}

/** A slice or a join would keep its sources in memory for as long as it lives. */
export const copyOf = (text: string): string => JSON.parse(JSON.stringify(text));
