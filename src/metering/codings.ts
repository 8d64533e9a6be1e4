import type { Transform } from 'node:stream';
import { createBrotliDecompress, createUnzip } from 'node:zlib';

const DECODERS: Record<string, () => Transform> = {
  gzip: createUnzip,
  'x-gzip': createUnzip,
  deflate: createUnzip,
  br: createBrotliDecompress,
};

// A Brotli decoder may take 16 MiB, which is too much to hold for as long as a stream lasts.
const CHEAP_CODINGS = ['identity', 'gzip', 'x-gzip', 'deflate'];

export const isIdentity = (coding: string | undefined): boolean =>
  !coding || coding.toLowerCase() === 'identity';

/** Gives a way to make a decoder, or undefined for a coding that we cannot undo. */
export function decoderFor(coding = ''): (() => Transform) | undefined {
  const name = coding.toLowerCase();
  return Object.hasOwn(DECODERS, name) ? DECODERS[name] : undefined;
}

/** An Accept-Encoding with only what we can undo cheaply, so that we can read whatever answer comes. */
export function readableAmong(accepted: string | undefined): string {
  const choices = (accepted ?? '').split(',').map((each) => each.trim());
  const isReadable = (choice: string): boolean =>
    CHEAP_CODINGS.includes((choice.split(';', 1)[0] as string).trim().toLowerCase());
  return choices.filter(isReadable).join(', ') || 'identity';
}
