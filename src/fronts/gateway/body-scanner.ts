import { Busboy, type BusboyInstance } from '@fastify/busboy';
import { JsonError, JsonScanner } from '../../http/json-scanner.ts';
import { PromptEstimate } from '../../http/llm/prompt-estimate.ts';
import { type BodyNeeds, FieldCollector, MAX_FIELD_LENGTH } from '../../policy/body-fields.ts';

const MEDIA_TYPE = /^([\w.+-]+\/[\w.+-]+)\s*(?:;|$)/;
const OTHER_CHARSET = /charset\s*=(?!\s*"?(utf-?8|us-ascii|iso-8859-1|latin-?1)"?\s*(;|$))/;
// Python and Jackson read UTF-16 and UTF-32 unasked. Decoded as UTF-8, those start like this.
const WIDE_LEAD = /^[\s\0\ufffd]*/;
const MAX_NAME_LENGTH = 1024;

/** A body that servers may read in different ways, or not at all. */
export class UnreadableBody extends Error {}

interface Scanner {
  push(text: string): void;
  end(): void;
}

/**
 * Finds some fields in a body as it arrives. Servers may ignore its stated type, so whatever starts
 * as JSON is read as JSON, and whatever is not called JSON or multipart is also read as a form.
 */
export class BodyScanner {
  readonly fields: FieldCollector;
  private readonly decoder = new TextDecoder();
  private readonly scanners: Scanner[] = [];
  private readonly multipart: Multipart | undefined;
  private readonly prompt: PromptEstimate | undefined;
  private readonly depth: number;
  private isJson: boolean | undefined = undefined;

  constructor({ fields: names, estimatesTokens }: BodyNeeds, contentTypes: readonly string[]) {
    this.fields = new FieldCollector(names);
    this.prompt = estimatesTokens ? new PromptEstimate() : undefined;
    this.fields.prompt = this.prompt;
    // A name with dots or underscores may stand for a field within another.
    this.depth = Math.max(...names.map((name) => name.split(/[._]/).length));
    const [stated = ''] = contentTypes;
    if (new Set(contentTypes).size > 1 || OTHER_CHARSET.test(stated.toLowerCase()))
      throw new UnreadableBody();
    const type = MEDIA_TYPE.exec(stated)?.[1]?.toLowerCase() ?? '';
    this.multipart =
      type === 'multipart/form-data' ? new Multipart(stated, this.fields) : undefined;
    if (/[/+]json$/.test(type)) this.readAsJson();
    else if (!this.multipart) this.scanners.push(new FormScanner(this.fields));
  }

  push(bytes: Buffer): void {
    this.multipart?.push(bytes);
    if (this.isJson === false && this.scanners.length === 0) return;
    const text = this.decoder.decode(bytes, { stream: true });
    if (this.isJson === undefined) this.sniff(text);
    this.tell((scanner) => scanner.push(text));
  }

  async end(): Promise<void> {
    this.tell((scanner) => scanner.end());
    await this.multipart?.end();
  }

  private tell(step: (scanner: Scanner) => void): void {
    try {
      this.scanners.forEach(step);
    } catch (error) {
      throw error instanceof JsonError ? new UnreadableBody() : error;
    }
  }

  private sniff(text: string): void {
    const first = text[(WIDE_LEAD.exec(text) as string[])[0]?.length ?? 0];
    if (first === '{' || first === '[') this.readAsJson();
    else if (first !== undefined) this.isJson = false;
  }

  private readAsJson(): void {
    const { fields, depth, prompt } = this;
    this.isJson = true;
    this.scanners.push(
      new JsonScanner({
        wants: (path) =>
          path.length <= depth && fields.wants(path.join('.')) ? MAX_FIELD_LENGTH : 0,
        value: (path, text) => fields.add(path.join('.'), text),
        text: prompt?.addText.bind(prompt),
        word: prompt?.addNumber.bind(prompt),
      }),
    );
  }
}

class FormScanner implements Scanner {
  /** The start of a pair whose end has not come. */
  private rest = '';

  constructor(private readonly fields: FieldCollector) {}

  push(text: string): void {
    let start = 0;
    for (let end = text.indexOf('&'); end !== -1; end = text.indexOf('&', start)) {
      this.keep(text.slice(start, end));
      this.end();
      start = end + 1;
    }
    this.keep(text.slice(start));
  }

  end(): void {
    const pair = this.rest;
    this.rest = '';
    const isCut = pair.length > MAX_FIELD_LENGTH;
    // Some servers split at semicolons too.
    for (const part of pair.includes(';') ? [pair, ...pair.split(';')] : [pair]) {
      const equals = part.indexOf('=');
      const sentName = part.slice(
        0,
        equals === -1 ? MAX_NAME_LENGTH : Math.min(equals, MAX_NAME_LENGTH),
      );
      const name = decoded(sentName);
      if (name === '' || !this.fields.wants(name)) continue;
      this.fields.add(name, isCut ? undefined : decoded(part.slice(sentName.length + 1)));
    }
  }

  private keep(text: string): void {
    if (this.rest.length <= MAX_FIELD_LENGTH) this.rest += text;
  }
}

const decoded = (text: string): string =>
  /[%+]/.test(text) ? (new URLSearchParams(`=${text}`).get('') as string) : text;

class Multipart {
  private readonly parser: BusboyInstance;
  private readonly done: Promise<boolean>;

  constructor(contentType: string, fields: FieldCollector) {
    try {
      this.parser = new Busboy({
        headers: { 'content-type': contentType },
        limits: { fieldSize: MAX_FIELD_LENGTH },
        // Servers differ in what they take for a file.
        isPartAFile: (name) => !fields.wants(name ?? ''),
      });
    } catch {
      throw new UnreadableBody();
    }
    this.done = new Promise((resolve) => {
      this.parser
        .on('field', (name, value, _, isCut) => fields.add(name, isCut ? undefined : value))
        .on('finish', () => resolve(true))
        .on('error', () => resolve(false));
    });
  }

  push(bytes: Buffer): void {
    this.parser.write(bytes);
  }

  async end(): Promise<void> {
    this.parser.end();
    if (!(await this.done)) throw new UnreadableBody();
  }
}
