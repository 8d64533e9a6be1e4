import { existsSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, resolve } from 'node:path';
import { escapePath, globSync } from 'tinyglobby';
import { readText } from '../../../config/load.ts';
import { SetupError } from '../../../core/setup-error.ts';
import type { Findings } from '../findings.ts';
import { type Block, type Directive, refuse } from './directive.ts';
import { MAX_NESTING, parseNginx } from './syntax.ts';

const MAX_INCLUDES = 10_000;
const MAX_TOTAL_MIB = 16;
const USUAL_ROOT = /^(\/usr\/local)?\/(etc\/nginx|(openresty\/)?nginx\/conf)\//;
const FRAGMENT_FOLDER = /^(conf\.d|http\.d|sites-(available|enabled)|snippets)$/;
// These come with nginx or certbot, and hold no limits.
const STOCK =
  /(^|\/)(mime\.types|(fastcgi|uwsgi|scgi|proxy)_params|fastcgi(-php)?\.conf|options-ssl-nginx\.conf|modules(-enabled)?\/[^/]*)$/;

/** The folders that may be nginx's own, which relative names start from. */
export function rootsOf(file: string): string[] {
  const folder = dirname(file);
  return FRAGMENT_FOLDER.test(basename(resolve(folder))) ? [join(folder, '..'), folder] : [folder];
}

/** Reads a file, with what it includes in place. */
export function readWithIncludes(file: string, findings: Findings): Promise<Block> {
  return new Includer(file, findings).read(file, [], 0);
}

interface ParsedFile {
  readonly block: Block;
  readonly size: number;
  /** The same under every name of the file. */
  readonly identity: string;
}

async function parsedFile(file: string): Promise<ParsedFile> {
  const text = await readText(file);
  const identity = isFile(file) ? realpathSync(file) : file;
  return { block: parseNginx(file, text), size: text.length, identity };
}

class Includer {
  private readonly roots: string[];
  private readonly parsed = new Map<string, ParsedFile>();
  private includes = 0;
  private size = 0;

  constructor(
    main: string,
    private readonly findings: Findings,
  ) {
    this.roots = rootsOf(main);
  }

  async read(file: string, open: readonly string[], depth: number): Promise<Block> {
    const parsed = this.parsed.get(file) ?? (await parsedFile(file));
    this.parsed.set(file, parsed);
    this.size += parsed.size;
    if (this.size > MAX_TOTAL_MIB * 2 ** 20) {
      refuse({ place: file }, `with this file, the configuration is over ${MAX_TOTAL_MIB} MiB`);
    }
    return this.expand(parsed.block, [...open, parsed.identity], depth);
  }

  private async expand(block: Block, open: readonly string[], depth: number): Promise<Block> {
    const parts: (Directive | Block)[] = [];
    for (const directive of block) {
      const { name, block: inner } = directive;
      if (depth > MAX_NESTING)
        refuse(directive, `it is nested more than ${MAX_NESTING} levels deep`);
      if (inner) parts.push({ ...directive, block: await this.expand(inner, open, depth + 1) });
      else if (name === 'include') parts.push(await this.include(directive, open, depth + 1));
      else parts.push(directive);
    }
    return parts.flat();
  }

  private async include(
    directive: Directive,
    open: readonly string[],
    depth: number,
  ): Promise<Block> {
    const { place, args } = directive;
    if (args.length !== 1) refuse(directive, 'include takes one name: is a ; missing?');
    const blocks: Block[] = [];
    for (const file of this.filesOf(directive, args[0] as string)) {
      if (++this.includes > MAX_INCLUDES)
        refuse(directive, `over ${MAX_INCLUDES} files are included`);
      if (open.includes(realpathSync(file))) refuse(directive, `${file} includes itself`);
      try {
        blocks.push(await this.read(file, open, depth));
      } catch (error) {
        if (!(error instanceof SetupError && error.message.startsWith('cannot read'))) throw error;
        refuse({ place }, error.message);
      }
    }
    return blocks.flat();
  }

  private filesOf({ place }: Directive, name: string): string[] {
    const isGlob = /[*?[]/.test(name);
    // A copy of a configuration still names /etc/nginx, and means its own folder.
    const relative = name.replace(USUAL_ROOT, '');
    const candidates = isAbsolute(relative) ? [] : this.roots.map((root) => join(root, relative));
    if (isAbsolute(relative) || (isAbsolute(name) && !isGlob)) candidates.push(name);
    for (const candidate of candidates) {
      const files = isGlob ? matching(candidate) : [candidate].filter(isFile);
      if (files.length > 0) return files;
    }
    const isEmptyFolder = isGlob && candidates.some((candidate) => existsSync(dirname(candidate)));
    if (!STOCK.test(name) && !isEmptyFolder) {
      this.findings.lose(place, `${name} is not found, so any limits in it are left out`);
    }
    return [];
  }
}

const isFile = (name: string): boolean => existsSync(name) && statSync(name).isFile();

/** nginx knows only `*`, `?` and `[ ]`, and takes the files in order. */
export function matching(pattern: string): string[] {
  const cwd = dirname(`${pattern.slice(0, pattern.search(/[*?[]/))}x`);
  const rest = (cwd === '.' ? pattern : pattern.slice(cwd.length)).replace(/^\//, '');
  const glob = rest.replace(/\*+/g, '*').replace(/[(){}]/g, (char) => escapePath(char));
  return globSync(glob, { cwd, expandDirectories: false, deep: rest.split('/').length })
    .sort()
    .map((name) => join(cwd, name));
}
