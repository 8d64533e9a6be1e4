import { TextDecoder } from 'node:util';
import { type BodyNeeds, FieldCollector, MAX_FIELD_LENGTH } from '../../policy/body-fields.ts';
import { JsonError, JsonScanner, NOTHING_WITHIN } from '../json-scanner.ts';
import { PromptEstimate } from '../llm/prompt-estimate.ts';
import { BatchEntries } from './batch-entries.ts';
import { FormScanner } from './form.ts';
import { MultipartScanner } from './multipart.ts';
import { OTHER_CHARSET, UnreadableBody } from './unreadable.ts';

const MEDIA_TYPE = /^([\w.+-]+\/[\w.+-]+)\s*(?:[;,]|$)/;
// Python and Jackson read UTF-16 and UTF-32 unasked. Decoded as UTF-8, those start like this.
const WIDE_LEAD = /^[\s\0\ufffd]*/;
// It comes before each value of a JSON sequence (RFC 7464).
const RECORD_SEPARATOR = '\x1e';

// A scanner's own memory, and the most that the unfinished fields in it can take.
const OWN_BYTES = 2 ** 14;
const MOST_FIELD_BYTES = 2 ** 19;

/**
 * Finds some fields in a body as it arrives. Servers may ignore its stated type, so whatever starts
 * as JSON is read as JSON, and whatever is not called JSON or multipart is also read as a form.
 */
export class BodyScanner {
  readonly fields: FieldCollector;
  private readonly entries = new BatchEntries();
  private decoder: TextDecoder | undefined = undefined;
  private readonly form: FormScanner | undefined;
  private json: JsonScanner | undefined = undefined;
  private readonly multipart: MultipartScanner | undefined;
  private readonly prompt: PromptEstimate | undefined;
  private readonly isForm: boolean;
  private isJson: boolean | undefined = undefined;
  private scannedBytes = 0;

  constructor({ fields: names, estimatesTokens }: BodyNeeds, contentTypes: readonly string[]) {
    this.fields = new FieldCollector(names);
    this.prompt = estimatesTokens ? new PromptEstimate() : undefined;
    this.fields.prompt = this.prompt;
    const [stated = ''] = contentTypes;
    if (contentTypes.some((other) => other !== stated) || OTHER_CHARSET.test(stated))
      throw new UnreadableBody();
    const type = MEDIA_TYPE.exec(stated)?.[1]?.toLowerCase() ?? '';
    this.isForm = type === 'application/x-www-form-urlencoded';
    this.multipart = /^multipart\//i.test(stated)
      ? new MultipartScanner(stated, this.fields)
      : undefined;
    if (!this.multipart && !/[/+]json$/.test(type))
      this.form = new FormScanner(this.fields, this.isForm);
    if (type.includes('json')) this.readAsJson();
  }

  get isMultipart(): boolean {
    return this.multipart !== undefined;
  }

  /** The most memory that it may take so far. */
  get heldBytes(): number {
    const { multipart, json, scannedBytes } = this;
    const kept = multipart && !json ? multipart.fieldBytes : scannedBytes;
    return OWN_BYTES + Math.min(MOST_FIELD_BYTES, 4 * kept);
  }

  push(bytes: Buffer): void {
    this.scannedBytes += bytes.length;
    this.multipart?.push(bytes);
    if (this.form || this.isJson === undefined) {
      this.decoder ??= new TextDecoder();
      const text = this.decoder.decode(bytes, { stream: true });
      if (this.isJson === undefined) this.sniff(text);
      this.form?.push(text);
    }
    this.tellJson((json) => json.push(bytes));
  }

  async end(): Promise<void> {
    this.form?.end();
    this.tellJson((json) => json.end());
    if (this.multipart) await this.multipart.end();
    const { fields, entries } = this;
    const batch = entries.list(fields);
    // Read as a form, the same bytes may be one more call.
    if (fields.valueCount > entries.valueCount) batch?.push({ fields, times: 1 });
    fields.batch = batch;
  }

  private tellJson(step: (json: JsonScanner) => void): void {
    try {
      if (this.json) step(this.json);
    } catch (error) {
      throw error instanceof JsonError ? new UnreadableBody() : error;
    }
  }

  private sniff(text: string): void {
    const first = text[(WIDE_LEAD.exec(text) as string[])[0]?.length ?? 0];
    if (first === '{' || first === '[' || first === RECORD_SEPARATOR) this.readAsJson();
    else if (first !== undefined) {
      this.isJson = false;
      this.fields.isDoubtful = first === '<' || !(this.isForm || this.multipart);
    }
  }

  private readAsJson(): void {
    const { fields, entries, prompt } = this;
    const { depth, longestKey } = fields.wanted;
    this.isJson = true;
    // The entries of a long list all have one name, which is then joined only once.
    const names: string[] = [];
    this.json = new JsonScanner({
      wants(path) {
        if (path.length > depth || path.some((key) => key.length > longestKey))
          return NOTHING_WITHIN;
        const name = path.join('.');
        names[path.length] = name;
        if (fields.wanted.rulesOut(name)) return NOTHING_WITHIN;
        return fields.wants(name) ? MAX_FIELD_LENGTH : 0;
      },
      value(path, text) {
        fields.add(names[path.length] as string, text);
        entries.add(names[path.length] as string, text);
      },
      span(path, _depth, _start, _end, isObject) {
        if (isObject && path.length === 0) entries.endEntry();
      },
      string: prompt?.addString.bind(prompt),
      word: prompt?.addNumber.bind(prompt),
    });
  }
}
