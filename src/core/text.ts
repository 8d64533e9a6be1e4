// Plumbing that works off Node too.

const encoder = new TextEncoder();
const decoder = new TextDecoder('utf-8', { ignoreBOM: true });

export const utf8Of = (text: string): Uint8Array => encoder.encode(text);

/** The text of a header or a path has one character for each byte. */
export function bytesOf(wireText: string): Uint8Array {
  const bytes = new Uint8Array(wireText.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = wireText.charCodeAt(i);
  return bytes;
}

export const fromWire = (wireText: string): string => decoder.decode(bytesOf(wireText));

export function toWire(text: string): string {
  return Array.from(utf8Of(text), (byte) => String.fromCharCode(byte)).join('');
}

/** NFKC. Sorting a run of accents takes quadratic time, so long runs are first split, as Unicode advises. */
export const compatibleForm = (text: string): string =>
  text.replace(/[\p{M}\uff9e\uff9f]{30}/gu, '$&\u034f').normalize('NFKC');

const ESCAPES = /(?:%[\da-f]{2})+/gi;

/** Leaves a malformed escape as it is. */
export function percentDecode(text: string): string {
  if (!text.includes('%')) return text;
  // Given any other text beside a malformed escape, Node's decoder mangles what is not ASCII.
  return text.replace(ESCAPES, (run) => new URLSearchParams(`=${run}`).get('') as string);
}

/** A slice or a join would keep its sources in memory for as long as it lives. */
export const copyOf = (text: string): string => JSON.parse(JSON.stringify(text));
