import { type FieldCollector, MAX_FIELD_LENGTH } from '../../policy/body-fields.ts';

/** Finds fields in a URL-encoded form. */
export class FormScanner {
  /** The start of a pair whose end has not come. */
  private rest = '';

  constructor(
    private readonly fields: FieldCollector,
    private readonly isStated: boolean,
  ) {}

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
    // PHP drops any number of spaces before a name.
    if (isCut && this.isStated && /^(?:[ +]|%20){1024}/.test(pair)) this.fields.addUnknown();
    // Some servers split at semicolons too.
    for (const part of pair.includes(';') ? [pair, ...pair.split(';')] : [pair]) {
      const [sentName = ''] = part.split('=', 1);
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
