import { MIMEType } from 'node:util';
import { Busboy, type BusboyInstance } from '@fastify/busboy';
import { type FieldCollector, MAX_FIELD_LENGTH } from '../../policy/body-fields.ts';
import { OTHER_CHARSET, UnreadableBody } from './unreadable.ts';

const MAX_PART_HEAD = 8192;
const PLAIN_HEAD = /^(\r\n[\w-]+:[^\r\n]*)+$/;
const DISPOSITION =
  /^content-disposition: *form-data(?:;[^\r]*?)?; *name=(?:"([^"\\]*)"|([^\s";]+)) *(;|$)/im;
const ENCODED = /^content-transfer-encoding:(?! *([78]bit|binary) *$)/im;

const countOf = (pattern: RegExp, text: string): number => text.match(pattern)?.length ?? 0;

/** Finds fields in multipart/form-data. It takes only parts that every server reads alike. */
export class MultipartScanner {
  /** How much has come in the pieces that had a wanted field. A file's bytes are not kept. */
  fieldBytes = 0;
  private isInField = false;
  private hasPieceField = false;
  private readonly parser: BusboyInstance;
  private readonly done: Promise<boolean>;
  private readonly delimiter: string;
  /** What may hold a delimiter, or the head of a part, whose end has not come. */
  private rest = '';
  private heads = 0;
  private parsedParts = 0;

  constructor(
    contentType: string,
    private readonly fields: FieldCollector,
  ) {
    if (countOf(/;\s*boundary\W/gi, contentType) !== 1) throw new UnreadableBody();
    try {
      this.delimiter = `--${new MIMEType(contentType).params.get('boundary')}`;
      this.parser = new Busboy({
        headers: { 'content-type': contentType },
        limits: { fieldSize: MAX_FIELD_LENGTH },
        // Servers differ in what they take for a file.
        isPartAFile: (name) => {
          this.parsedParts++;
          this.isInField = fields.wants(name ?? '');
          this.hasPieceField ||= this.isInField;
          return !this.isInField;
        },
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
    this.rest = this.checkHeads(this.rest + bytes.toString('latin1'));
    this.hasPieceField = this.isInField;
    this.parser.write(bytes);
    if (this.hasPieceField) this.fieldBytes += bytes.length;
  }

  async end(): Promise<void> {
    this.parser.end();
    if (!(await this.done) || this.parsedParts !== this.heads) throw new UnreadableBody();
  }

  /** The parser skips an odd part, which an upstream may read. Returns what is left to check. */
  private checkHeads(text: string): string {
    const { delimiter } = this;
    for (let at = text.indexOf(delimiter); at !== -1; at = text.indexOf(delimiter, at + 1)) {
      const after = text.slice(at + delimiter.length, at + MAX_PART_HEAD);
      if (after.startsWith('--')) continue;
      const end = after.indexOf('\r\n\r\n');
      if (end === -1 && text.length < at + MAX_PART_HEAD) return text.slice(at);
      if (end === -1 || !this.isPlain(after.slice(0, end))) throw new UnreadableBody();
      this.heads++;
    }
    return text.slice(1 - delimiter.length);
  }

  private isPlain(head: string): boolean {
    if (
      !PLAIN_HEAD.test(head) ||
      countOf(/;\s*name[\s*=]/gi, head.replace(/^content-type:.*/im, '')) !== 1
    )
      return false;
    const [, quoted, bare] = DISPOSITION.exec(head) ?? [];
    const name = quoted ?? bare;
    if (name === undefined) return false;
    return !this.fields.wants(name) || !(ENCODED.test(head) || OTHER_CHARSET.test(head));
  }
}
