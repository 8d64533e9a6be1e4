import { isCollection, isMap, isScalar, isSeq, type Node } from 'yaml';
import { readText } from '../../../config/load.ts';
import { startOf, YamlFile } from '../../../config/yaml-document.ts';
import { type Fields, YamlFields } from '../../../config/yaml-fields.ts';
import { SetupError } from '../../../core/setup-error.ts';
import { onOneLine } from '../findings.ts';

const MAX_NESTING = 32;
const TEMPLATE = /\$\{|\{\{|^\{vault:|^\$[A-Za-z_]\w*$|(^|[\s/.:])\$[A-Z_][A-Z\d_]+\b/;

/** Whether decK, a vault or a script fills it in, so that the file does not have the value. */
export const isTemplate = (text: string): boolean => TEMPLATE.test(text);

/** A map in a Kong file, such as a service or a plugin's `config`. Its readers throw a SetupError. */
export class Entity {
  private readonly fields: Fields;

  static async read(name: string): Promise<Entity> {
    const file = await YamlFile.parse(name, await readText(name), '1.2', MAX_NESTING);
    if (file.secondAt !== undefined && file.problems.size === 0) {
      file.report(file.secondAt, 'a second document begins here: a declarative file has one');
    }
    throwProblems(file);
    const reader = new YamlFields(file);
    if (!isMap(reader.root))
      throw new SetupError([`${name}:1: it is not a map of services, routes and plugins`]);
    return new Entity(file, reader, reader.root, 'the file');
  }

  private constructor(
    private readonly file: YamlFile,
    private readonly reader: YamlFields,
    private readonly node: Node | undefined,
    what: string,
    defaults: Fields = new Map(),
  ) {
    const own: Fields = node ? reader.fields(node, what) : new Map();
    this.fields = defaults.size > 0 ? new Map([...defaults, ...own]) : own;
    throwProblems(file);
  }

  get place(): string {
    return this.file.placeOf(startOf(this.node));
  }

  placeOf(key: string): string {
    return this.file.placeOf(startOf(this.reader.keyOf(this.node, key)));
  }

  /** Whether a field is missing, or holds nothing but empty lists and maps. */
  isEmpty(key: string): boolean {
    const node = this.fields.get(key);
    if (!isMap(node)) return node === undefined || (isSeq(node) && node.items.length === 0);
    const map = this.child(key);
    // One level is enough for any plugin, and an alias may lead round in a circle.
    return map.keys().every((each) => {
      const inner = map.fields.get(each);
      return isCollection(inner) && inner.items.length === 0;
    });
  }

  keys(): string[] {
    return [...this.fields.keys()].filter((key) => this.has(key));
  }

  has(key: string): boolean {
    return this.fields.get(key) !== undefined;
  }

  /** An empty one if there is none. */
  child(key: string): Entity {
    return new Entity(this.file, this.reader, this.fields.get(key), key);
  }

  /** Each has the fields of `defaults` that it does not set itself. */
  children(key: string, defaults?: Entity): Entity[] {
    return this.items(key).map(
      (item) => new Entity(this.file, this.reader, item, `each of ${key}`, defaults?.fields),
    );
  }

  /** The maps in a field that may hold anything. */
  mapsIn(key: string): Entity[] {
    const items = isSeq(this.fields.get(key)) ? this.items(key) : [];
    return items.filter(isMap).map((item) => new Entity(this.file, this.reader, item, key));
  }

  text(key: string): string | undefined {
    const node = this.fields.get(key);
    return node && this.textOf(node, key);
  }

  oneOf(key: string, words: readonly string[]): string | undefined {
    const text = this.text(key);
    if (text === undefined || words.includes(text)) return text;
    return this.refuse(key, `${key} must be one of ${words.join(', ')}`);
  }

  texts(key: string): string[] {
    return this.items(key).map((item) => this.textOf(item, key));
  }

  /** A list of names, each written alone or as `{ name }`. */
  names(key: string): string[] {
    const plain = this.items(key).filter((item) => !isMap(item));
    const inMaps = this.mapsIn(key).flatMap((map) => map.text('name') ?? []);
    return [...plain.map((item) => this.textOf(item, key)), ...inMaps];
  }

  number(key: string): number | undefined {
    const text = this.text(key);
    return text === undefined ? undefined : this.numberOf(text, key);
  }

  numbers(key: string): number[] {
    return this.texts(key).map((text) => this.numberOf(text, key));
  }

  flag(key: string): boolean | undefined {
    const text = this.text(key)?.toLowerCase();
    if (text === undefined || /^(true|yes|on|false|no|off)$/.test(text)) {
      return text === undefined ? undefined : /^(true|yes|on)$/.test(text);
    }
    return this.refuse(key, `${key} must be true or false`);
  }

  /** The name or id of another entity, written alone or as `{ name }`. */
  reference(key: string): string | undefined {
    if (!isMap(this.fields.get(key))) return this.text(key);
    const map = this.child(key);
    return map.text('id') ?? map.text('name') ?? map.text('username');
  }

  refuse(key: string, message: string): never {
    throw new SetupError([onOneLine(`${this.placeOf(key)}: ${message}`)]);
  }

  private items(key: string): (Node | undefined)[] {
    const node = this.fields.get(key);
    // Kong's own export writes an empty list as {}.
    if (node === undefined || (isMap(node) && node.items.length === 0)) return [];
    return isSeq(node) ? this.reader.items(node, key) : this.refuse(key, `${key} must be a list`);
  }

  private textOf(node: Node | undefined, key: string): string {
    if (isScalar(node)) return `${node.source}`;
    return this.refuse(
      key,
      `${key} must be a single value: if this is a template, render it first`,
    );
  }

  private numberOf(text: string, key: string): number {
    if (text.trim() !== '' && Number.isFinite(Number(text))) return Number(text);
    const advice = isTemplate(text) ? ': render the template first' : '';
    return this.refuse(key, `${key} must be a number${advice}`);
  }
}

function throwProblems({ problems }: YamlFile): void {
  // What the reader took for an alias or a block's header may be an API key without its quotes.
  const withoutValue = (problem: string): string =>
    problem
      .replace(/: \*\S* names/, ': this alias names')
      .replace(/(extra characters|token|tag)\b.*(?=: )/, '$1');
  if (problems.size > 0) throw new SetupError([...problems].map(withoutValue));
}
