import { PassThrough, type Transform } from 'node:stream';
import { createBrotliDecompress, createUnzip } from 'node:zlib';

const DECODERS: Record<string, () => Transform> = {
  identity: () => new PassThrough(),
  gzip: createUnzip,
  'x-gzip': createUnzip,
  deflate: createUnzip,
  br: createBrotliDecompress,
};

/** Undefined for a coding that we cannot undo. */
export function decoderFor(coding: string | undefined): Transform | undefined {
  const name = coding?.toLowerCase() || 'identity';
  return Object.hasOwn(DECODERS, name) ? DECODERS[name]?.() : undefined;
}

/** An Accept-Encoding with only what we can undo, so that no caller can ask for an answer that we cannot read. */
export function readableAmong(accepted: string | undefined): string {
  const choices = (accepted ?? '').split(',').map((each) => each.trim());
  const isReadable = (choice: string): boolean =>
    Object.hasOwn(DECODERS, choice.replace(/\s*;.*/, '').toLowerCase());
  return choices.filter(isReadable).join(', ') || 'identity';
}
