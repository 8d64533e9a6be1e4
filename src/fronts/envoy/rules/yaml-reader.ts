import {
  type Alias,
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  type Node,
  parseAllDocuments,
  visit,
} from 'yaml';
import type { JsonObject } from '../messages.ts';

const MAX_DEPTH = 64;
const MAX_MAPS = 1_000_000;
const FLOAT = /^[-+]?((\.\d+|\d[\d_]*\.\d*)(e[-+]?\d+)?|\d+e[-+]?\d+|\.inf|\.nan)$/i;

export type Fields = ReadonlyMap<string, Node | undefined>;

/** Reads a rule file's first document as Go's YAML 1.1 library does, and notes each fault by line. */
export class YamlReader {
  readonly problems = new Set<string>();
  readonly root: Node | undefined;
  private readonly file: string;
  private readonly lines = new LineCounter();
  private readonly document: Document | undefined;
  private readonly targets = new Map<Alias, Node | undefined>();
  private maps = 0;

  constructor(file: string, text: string) {
    this.file = file;
    const options = {
      version: '1.1',
      lineCounter: this.lines,
      uniqueKeys: false,
      prettyErrors: false,
    } as const;
    [this.document] = parseAllDocuments(text.replace(/\r\n?/g, '\n'), {
      ...options,
      logLevel: 'error',
    });
    const error = this.document?.errors[0];
    if (error) this.reportAt(error.pos[0], error.message);
    if (error || this.document === undefined) return;

    const anchors = new Map<string, Node>();
    visit(this.document, {
      Node: (_, node, ancestors) => {
        if (!isAlias(node)) return void (node.anchor && anchors.set(node.anchor, node));
        const target = anchors.get(node.source);
        if (target && !ancestors.includes(target)) this.targets.set(node, target);
        else
          this.report(
            node,
            `*${node.source} names no earlier anchor: put quotes round a value that starts with *`,
          );
      },
    });
    this.root = this.resolve(this.document.contents);
  }

  report(node: Node | undefined, message: string): void {
    this.reportAt(node?.range?.[0] ?? 0, message);
  }

  /** A map's fields, with merges applied. A null value is undefined. */
  fields(node: Node | undefined, what: string, depth = 0): Fields {
    const fields = new Map<string, Node | undefined>();
    if (depth > MAX_DEPTH || ++this.maps > MAX_MAPS) {
      this.report(
        this.root,
        `it nests over ${MAX_DEPTH} levels, or expands to over ${MAX_MAPS} maps`,
      );
    } else if (!isMap(node)) {
      this.report(node, `${what} must be a map`);
    } else {
      for (const { key, value } of node.items) {
        const name = isScalar(key) ? String(key.source) : String(key);
        const resolved = this.resolve(value);
        if (name !== '<<') fields.set(name, resolved);
        else
          for (const merged of this.itemsOrOne(resolved).reverse()) {
            for (const field of this.fields(merged, 'what is merged', depth + 1))
              fields.set(...field);
          }
      }
    }
    return fields;
  }

  /** The key of a field, to report it by. */
  keyOf(map: Node | undefined, name: string): Node | undefined {
    const pair = isMap(map)
      ? map.items.find(({ key }) => isScalar(key) && key.source === name)
      : undefined;
    return (pair?.key as Node | undefined) ?? map;
  }

  items(node: Node | undefined, name: string): (Node | undefined)[] {
    if (isSeq(node)) return node.items.map((item) => this.resolve(item) ?? (item as Node));
    if (node) this.report(node, `${name} must be a list`);
    return [];
  }

  /** The text as written, whatever YAML would make of it. */
  text(node: Node | undefined, name: string): string {
    if (node === undefined) return '';
    if (!isScalar(node)) this.report(node, `${name} must be text`);
    else if (node.type === 'PLAIN' && FLOAT.test(`${node.source}`))
      this.report(node, `${name}: put quotes round ${node.source}`);
    return isScalar(node) ? `${node.source}` : '';
  }

  flag(node: Node | undefined, name: string): boolean {
    const value = isScalar(node) ? node.value : node;
    if (value !== undefined && typeof value !== 'boolean')
      this.report(node, `${name} must be true or false, without quotes`);
    return value === true;
  }

  count(node: Node | undefined, name: string, least: number, most: number): number | undefined {
    if (node === undefined) return undefined;
    const value = isScalar(node) && !FLOAT.test(`${node.source}`) ? node.value : undefined;
    if (typeof value === 'number' && value >= least && value <= most) return value;
    this.report(node, `${name} must be a whole number from ${least} to ${most}, without quotes`);
    return least;
  }

  json(node: Node | undefined, name: string): JsonObject | undefined {
    try {
      if (isMap(node)) return JSON.parse(JSON.stringify(node.toJS(this.document as Document)));
      if (node) this.report(node, `${name} must be a map`);
    } catch (error) {
      this.report(node, `${name}: ${(error as Error).message}`);
    }
    return undefined;
  }

  private itemsOrOne(node: Node | undefined): (Node | undefined)[] {
    return isSeq(node) ? this.items(node, '<<') : [node];
  }

  private resolve(value: unknown): Node | undefined {
    const node = isAlias(value) ? this.targets.get(value) : value;
    return isNode(node) && !(isScalar(node) && node.value === null) ? node : undefined;
  }

  private reportAt(offset: number, message: string): void {
    this.problems.add(`${this.file}:${Math.max(1, this.lines.linePos(offset).line)}: ${message}`);
  }
}
