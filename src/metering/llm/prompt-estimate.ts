import type { Prompt } from '../../policy/body-fields.ts';
import { TokenEstimate } from './token-estimate.ts';

// An image takes from about 100 to 1,600, by its size and the model.
const TOKENS_PER_FILE = 1000;
const TOKENS_PER_STRING = 1;
const FILE_FIELD = /^(url|image_url|file_url|file_data|file_id|file_?uri|data)$/i;
const SEALED_FIELD = /^(encrypted_content|signature|thought_?signature)$/i;
const REFERENCE =
  /^(previous_response_id|conversation|file_(id|url|data)|vector_store_ids|server_url)$/;
/** Under these, the keys of a schema are part of the prompt. */
const SCHEMAS = ['tools', 'functions', 'response_format', 'text'];

/** Estimates the input of a call from the strings of its JSON body, as a scanner goes through them. */
export class PromptEstimate implements Prompt {
  count = 0;
  refersToMore = false;
  private readonly estimate = new TokenEstimate();
  private isOpaque = false;

  get tokens(): number {
    return this.estimate.tokens;
  }

  addText(path: readonly string[], piece: string, isFirst: boolean, isKey: boolean): void {
    const { estimate } = this;
    if (isKey ? !SCHEMAS.includes(path[0] ?? '') || path.length < 2 : path[0] === 'model') return;
    if (isFirst && !isKey) this.refersToMore ||= isReference(path, piece);
    if (isFirst) this.beginText(isKey ? '' : (path.at(-1) ?? ''), path.length === 1);
    // Base64 is many bytes and few tokens. With a space in it, it is text after all.
    if (this.isOpaque && piece.includes(' ')) this.isOpaque = false;
    if (!this.isOpaque) estimate.addEscaped(piece);
  }

  /** A prompt may be given as the numbers of its tokens. */
  addNumber(path: readonly string[]): void {
    if (path.length === 1 && (path[0] === 'input' || path[0] === 'prompt')) this.estimate.tokens++;
  }

  private beginText(field: string, isAtTop: boolean): void {
    const isFile = FILE_FIELD.test(field);
    this.isOpaque = isFile || SEALED_FIELD.test(field);
    this.estimate.endText();
    this.estimate.tokens += isFile ? TOKENS_PER_FILE : TOKENS_PER_STRING;
    if (isAtTop && field === 'prompt') this.count++;
  }
}

function isReference(path: readonly string[], piece: string): boolean {
  const [top = '', field = ''] = [path[0], path.at(-1)];
  const isStored = (field === 'id' && /^(prompt|input)$/.test(top)) || REFERENCE.test(top);
  return isStored || REFERENCE.test(field) || (field === 'type' && piece.startsWith('web_search'));
}
