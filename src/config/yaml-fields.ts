import { isAlias, isMap, isNode, isScalar, isSeq, type Node } from 'yaml';
import type { YamlFile } from './yaml-document.ts';

const MAX_DEPTH = 64;
const MAX_MAPS = 1_000_000;
const FLOAT = /^[-+]?((\.\d+|\d[\d_]*\.\d*)(e[-+]?\d+)?|\d+e[-+]?\d+|\.inf|\.nan)$/i;

export type Fields = ReadonlyMap<string, Node | undefined>;

/** Reads typed fields from a file's first document as Go's YAML 1.1 library does, and notes each fault. */
export class YamlFields {
  readonly problems: ReadonlySet<string>;
  readonly root: Node | undefined;
  private maps = 0;

  constructor(private readonly file: YamlFile) {
    this.problems = file.problems;
    this.root = this.resolve(file.document.contents);
  }

  report(node: Node | undefined, message: string): void {
    this.file.report(node, message);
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

  json(node: Node | undefined, name: string): object | undefined {
    try {
      if (isMap(node)) return JSON.parse(JSON.stringify(node.toJS(this.file.document)));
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
    const node = isAlias(value) ? this.file.targets.get(value) : value;
    return isNode(node) && !(isScalar(node) && node.value === null) ? node : undefined;
  }
}
