import { existsSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, resolve } from 'node:path';
import { escapePath, globSync } from 'tinyglobby';
import { readText } from '../../../config/load.ts';
import { SetupError } from '../../../core/setup-error.ts';
import { type Block, type Directive, refuse } from './directive.ts';
import { Dump } from './dump.ts';
import { MAX_NESTING, parseNginx } from './syntax.ts';

const STANDARD_INPUT = '-';
const MAX_INCLUDES = 10_000;
const MAX_TOTAL_MIB = 16;
const USUAL_ROOT = /^(\/usr\/local)?\/(etc\/nginx|(openresty\/)?nginx\/conf)\//;
const FRAGMENT_FOLDER = /^(conf\.d|http\.d|sites-(available|enabled)|snippets)$/;
// These come with nginx or certbot, and hold no limits or access rules.
const STOCK =
  /(^|\/)(mime\.types|(fastcgi|uwsgi|scgi)_params|fastcgi(-php)?\.conf|options-ssl-nginx\.conf|modules(-enabled)?\/[^/]*)$/;

// Of what Debian's proxy_params sets, only this bears on a route.
const PROXY_PARAMS = { name: 'proxy_set_header', args: ['Host', '$http_host'] };

/** The folders that may be nginx's own, which relative names start from. */
export function rootsOf(file: string): string[] {
  const folder = dirname(file);
  return FRAGMENT_FOLDER.test(basename(resolve(folder))) ? [join(folder, '..'), folder] : [folder];
}

/**
 * Reads a file or the output of `nginx -T`, with what it includes in place.
 * An `include` whose file is not found stays, as a directive that nothing knows.
 */
export async function readWithIncludes(file: string): Promise<Block> {
  const text = await readText(file, file === STANDARD_INPUT ? 0 : undefined);
  const dump = Dump.from(file, text);
  if (dump) return new Includer(filesIn(dump)).read(dump.main, [], 0);
  if (text.trim() === '') refuse({ place: file }, 'it is empty');
  return new Includer(filesOnDisk(file, text)).read(file, [], 0);
}

interface Files {
  /** The files that an `include` names. Undefined if they are missing. */
  find(name: string): string[] | undefined;
  textOf(file: string): string | Promise<string>;
  /** The same under every name of the file. */
  identityOf(file: string): string;
}

const filesIn = (dump: Dump): Files => ({
  find: (name) => dump.find(name),
  textOf: (file) => dump.texts.get(file) as string,
  identityOf: (file) => file,
});

const filesOnDisk = (main: string, text: string): Files => ({
  find: (name) => findOnDisk(name, rootsOf(main)),
  textOf: (file) => (file === main ? text : readText(file)),
  identityOf: (file) => (isFile(file) ? realpathSync(file) : file),
});

class Includer {
  private readonly parsed = new Map<string, { block: Block; size: number }>();
  private includes = 0;
  private size = 0;

  constructor(private readonly files: Files) {}

  private async parse(file: string): Promise<{ block: Block; size: number }> {
    const text = await this.files.textOf(file);
    return { block: parseNginx(file, text), size: text.length };
  }

  async read(file: string, open: readonly string[], depth: number): Promise<Block> {
    const parsed = this.parsed.get(file) ?? (await this.parse(file));
    this.parsed.set(file, parsed);
    this.size += parsed.size;
    if (this.size > MAX_TOTAL_MIB * 2 ** 20) {
      refuse({ place: file }, `with this file, the configuration is over ${MAX_TOTAL_MIB} MiB`);
    }
    return this.expand(parsed.block, [...open, this.files.identityOf(file)], depth);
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
    const name = args[0] as string;
    const files = this.files.find(name);
    if (!files && basename(name) === 'proxy_params') return [{ ...PROXY_PARAMS, place }];
    if (!files) return STOCK.test(name) ? [] : [directive];
    const blocks: Block[] = [];
    for (const file of files) {
      if (++this.includes > MAX_INCLUDES)
        refuse(directive, `over ${MAX_INCLUDES} files are included`);
      if (open.includes(this.files.identityOf(file))) refuse(directive, `${file} includes itself`);
      try {
        blocks.push(await this.read(file, open, depth));
      } catch (error) {
        if (!(error instanceof SetupError && error.message.startsWith('cannot read'))) throw error;
        refuse({ place }, error.message);
      }
    }
    return blocks.flat();
  }
}

function findOnDisk(name: string, roots: readonly string[]): string[] | undefined {
  const isGlob = /[*?[]/.test(name);
  // A copy of a configuration still names /etc/nginx, and means its own folder.
  const relative = name.replace(USUAL_ROOT, '');
  const candidates = isAbsolute(relative) ? [] : roots.map((root) => join(root, relative));
  if (isAbsolute(relative) || (isAbsolute(name) && !isGlob)) candidates.push(name);
  for (const candidate of candidates) {
    const files = isGlob ? matching(candidate) : [candidate].filter(isFile);
    if (files.length > 0) return files;
  }
  const isEmptyFolder = isGlob && candidates.some((candidate) => existsSync(dirname(candidate)));
  return isEmptyFolder ? [] : undefined;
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
