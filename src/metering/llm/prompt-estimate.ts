// Estimates the input of a call from the strings of its JSON body, as a scanner goes through them.

import type { Prompt } from '../../policy/body-fields.ts';
import type { StringPiece } from '../json-scanner.ts';
import { latin1Of } from '../short-text.ts';
import { TokenEstimate } from './token-estimate.ts';

// An image takes from about 100 to 1,600, by its size and the model.
const TOKENS_PER_FILE = 1000;
/** A string that is nothing but base64 for this long, after its head, is a file. */
const LEAST_FILE_BYTES = 1024;
/** The start of a string, which may be that of a data URL. */
const HEAD_BYTES = 128;
const IN_BASE64 = Uint8Array.from({ length: 256 }, (_, byte) =>
  Number(/[\w+/=\\-]/.test(String.fromCharCode(byte))),
);
const IMAGE = /^(data:image|iVBOR|\\?\/9j|R0lGOD|UklGR)/;
const BASE64_TOKENS_PER_BYTE = 0.7;

const setOf = (names: string): ReadonlySet<string> => new Set(names.split(' '));

/** A model reads these as text, even if they look like a file. */
const TEXT_FIELDS = setOf('text content prompt input system instructions arguments output');
/** These hold earlier reasoning that only the provider can read. */
const SEALED_FIELDS = setOf('encrypted_content signature thought_signature thoughtSignature');
/** These name a file that the provider fetches. So do `url` and `uri`, within one of `FILE_HOLDERS`. */
const FILE_NAMES = setOf('image_url file_url file_id file_uri fileUri');
const FILE_HOLDERS = setOf('image_url video_url audio_url source s3Location');
/** At the top of a body, these name input that the provider has stored. */
const STORED_INPUT = setOf(
  'previous_response_id previous_interaction_id conversation cachedContent cached_content thread',
);
/** At the top, these have the provider fetch more input while the model runs. So do `SERVER_TOOLS`. */
const FETCHED_INPUT = setOf('mcp_servers web_search_options data_sources');
const SERVER_TOOLS =
  /^(web_?(search|fetch)|file_?search|google_?(search|maps)|url_?context|retrieval|mcp|advisor|code_?(interpreter|execution))/i;
/** Under these, the keys and numbers of a schema are part of the prompt. */
const SCHEMAS = setOf('tools functions response_format text format output_config toolConfig');
/** At the top, these may be a prompt as the numbers of its tokens. */
const TOKEN_LISTS = setOf('input prompt context');

/** Deeper than a message's own fields lie the input and the result of a tool, which a model reads whole. */
const isReadWhole = (path: readonly string[]): boolean =>
  path.length > 3 || (path.length > 1 && SCHEMAS.has(path[0] as string));

export class PromptEstimate implements Prompt {
  count = 0;
  unseenInput: Prompt['unseenInput'] = undefined;
  private readonly estimate = new TokenEstimate();
  /** What is counted beside the text. */
  private otherTokens = 0;
  // The rest is about the string that is being read.
  private head = '';
  private length = 0;
  private tokensBefore = 0;
  /** How much of it has been passed over as base64. */
  private skipped = 0;
  private mayBeFile = false;

  get tokens(): number {
    return this.estimate.tokens + this.otherTokens;
  }

  addString(path: readonly string[], piece: StringPiece): void {
    const { bytes, start, end, isKey } = piece;
    if (isKey ? !isReadWhole(path) : path[0] === 'model') return;
    if (piece.isFirst) this.begin();
    const headEnd = Math.min(end, start + Math.max(0, HEAD_BYTES - this.length));
    if (isKey || !TEXT_FIELDS.has(path[path.length - 1] as string))
      this.head += latin1Of(bytes, start, headEnd);
    this.length += end - start;
    if (this.mayBeFile) this.mayBeFile = isBase64(bytes, headEnd, end);
    if (this.isBase64) this.skipped += end - start;
    else this.estimate.addEscaped(bytes, start, end);
    if (piece.isLast) this.end(path, isKey);
  }

  addNumber(path: readonly string[]): void {
    if (path.length === 1 ? TOKEN_LISTS.has(path[0] as string) : isReadWhole(path))
      this.otherTokens++;
  }

  private get isBase64(): boolean {
    return this.mayBeFile && this.length > LEAST_FILE_BYTES;
  }

  private begin(): void {
    this.estimate.endText();
    this.head = '';
    this.length = 0;
    this.skipped = 0;
    this.tokensBefore = this.estimate.tokens;
    this.mayBeFile = true;
  }

  private end(path: readonly string[], isKey: boolean): void {
    const { head } = this;
    const top = path[0] ?? '';
    const field = isKey ? '' : (path[path.length - 1] ?? '');
    const isFile = this.isBase64 && !isKey && !TEXT_FIELDS.has(field) && !SCHEMAS.has(top);
    const isSealed =
      SEALED_FIELDS.has(field) && this.mayBeFile && !SCHEMAS.has(top) && !isInToolInput(path);
    const namesFile = !isKey && !isFile && isFileName(path, head);
    if (isFile || isSealed || namesFile) {
      // What was counted of it as text is taken back.
      const asText = this.estimate.tokens - this.tokensBefore;
      this.otherTokens +=
        (isSealed ? 1 : TOKENS_PER_FILE) - (namesFile && asText > TOKENS_PER_FILE ? 0 : asText);
    } else {
      this.otherTokens += 1 + this.skipped * BASE64_TOKENS_PER_BYTE;
    }
    if (path.length === 1 && field === 'prompt') this.count++;
    const isServerTool =
      top === 'tools' &&
      path.length === 2 &&
      (isKey || field === 'type') &&
      SERVER_TOOLS.test(head);
    const isStored =
      STORED_INPUT.has(top) || (field === 'id' && (top === 'prompt' || top === 'input'));
    if (isServerTool || FETCHED_INPUT.has(top)) this.unseenInput = 'fetched';
    else if (isStored || ((namesFile || isFile) && !isSealed && !IMAGE.test(head)))
      this.unseenInput ??= 'named';
  }
}

function isBase64(bytes: Buffer, start: number, end: number): boolean {
  for (let at = start; at < end; at++) if (IN_BASE64[bytes[at] as number] === 0) return false;
  return true;
}

function isFileName(path: readonly string[], head: string): boolean {
  const field = path[path.length - 1] ?? '';
  if (field === 'file_data') return true;
  if (field !== 'url' && field !== 'uri') return FILE_NAMES.has(field) && !isInToolInput(path);
  // Gemini's interactions name a file in the entry itself.
  const isHeld =
    FILE_HOLDERS.has(path[path.length - 2] ?? '') || (field === 'uri' && path[0] === 'input');
  return isHeld && head !== '' && !isInToolInput(path);
}

/** A tool's arguments and results are text, whatever their names. */
const isInToolInput = (path: readonly string[]): boolean =>
  path.some(
    (key, i) =>
      i > 0 && (key === 'input' || key === 'args' || key === 'arguments' || key === 'response'),
  );
