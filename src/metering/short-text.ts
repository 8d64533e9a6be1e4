// Turning bytes into a string is a call out of JavaScript, which costs more than scanning a short
// key does. The same few keys come again and again, so their strings are kept.

const LONGEST_KEPT = 32;
const kept: string[] = new Array(1024).fill('');

/** One character for each byte. */
export function latin1Of(bytes: Buffer, start: number, end: number): string {
  const length = end - start;
  if (length > LONGEST_KEPT) return bytes.toString('latin1', start, end);
  let hash = 0;
  for (let at = start; at < end; at++) hash = (Math.imul(hash, 31) + (bytes[at] as number)) | 0;
  const place = hash & (kept.length - 1);
  const known = kept[place] as string;
  let isSame = known.length === length;
  for (let i = 0; isSame && i < length; i++) isSame = known.charCodeAt(i) === bytes[start + i];
  if (!isSame) kept[place] = bytes.toString('latin1', start, end);
  return kept[place] as string;
}
