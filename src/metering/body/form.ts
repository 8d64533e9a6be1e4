import { type FieldCollector, MAX_FIELD_LENGTH } from '../../policy/body-fields.ts';

/** Finds fields in a URL-encoded form. */
export class FormScanner {
  /** The start of a pair whose end has not come. */
  private pair = '';
  /** Some servers also split at semicolons. This is the same start, as they see it. */
  private part = '';
  private hasSemicolon = false;

  constructor(
    private readonly fields: FieldCollector,
    /** Whether the Content-Type calls it a form. */
    private readonly isStated: boolean,
  ) {}

  push(text: string): void {
    let start = 0;
    for (const { index, 0: separator } of text.matchAll(/[&;]/g)) {
      this.keep(text.slice(start, index));
      if (separator === '&') this.end();
      else this.endPart();
      start = index + 1;
    }
    this.keep(text.slice(start));
  }

  end(): void {
    this.read(this.pair);
    if (this.hasSemicolon) this.read(this.part);
    [this.pair, this.part, this.hasSemicolon] = ['', '', false];
  }

  private endPart(): void {
    this.read(this.part);
    if (this.pair.length <= MAX_FIELD_LENGTH) this.pair += ';';
    [this.part, this.hasSemicolon] = ['', true];
  }

  private keep(text: string): void {
    if (this.pair.length <= MAX_FIELD_LENGTH) this.pair += text;
    if (this.part.length <= MAX_FIELD_LENGTH) this.part += text;
  }

  private read(pair: string): void {
    if (pair === '') return;
    const isCut = pair.length > MAX_FIELD_LENGTH;
    // PHP drops any number of spaces before a name.
    if (isCut && this.isStated && /^(?:[ +]|%20){1024}/.test(pair)) this.fields.addUnknown();
    const [sentName = ''] = pair.split('=', 1);
    const name = decoded(sentName);
    if (name === '' || !this.fields.wants(name)) return;
    this.fields.add(name, isCut ? undefined : decoded(pair.slice(sentName.length + 1)));
  }
}

const decoded = (text: string): string =>
  /[%+]/.test(text) ? (new URLSearchParams(`=${text}`).get('') as string) : text;
