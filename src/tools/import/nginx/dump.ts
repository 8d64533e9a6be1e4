import { posix } from 'node:path';
import { escapeRegex, finds, regexOf } from '../selection/regex.ts';
import { refuse } from './directive.ts';

const HEADING = /^# configuration file (.+):\r?\n/m;
// nginx -T says how its test went on standard error, which often ends up in the same file.
const VERDICT = /^nginx: (the )?configuration file .*$/gm;
// Such as a warning from nginx, or a line from a container's start-up script.
const MESSAGE = /^(\S+: .*|\d{4}\/\d\d\/\d\d .*|\s*)$/s;

/** The output of `nginx -T`, which is every file of a configuration, each under a heading. */
export class Dump {
  private constructor(
    readonly main: string,
    readonly texts: ReadonlyMap<string, string>,
  ) {}

  /** Undefined if the text is an ordinary file. */
  static from(place: string, text: string): Dump | undefined {
    const [before = '', ...parts] = text.replace(VERDICT, '').split(HEADING);
    const failure = /^(nginx:|[\d/]+ [\d:]+) \[(emerg|alert)\].*/m.exec(before)?.[0];
    if (failure && parts.length === 0) refuse({ place }, `nginx -T failed with "${failure}"`);
    if (parts.length === 0 || !before.split('\n').every((line) => MESSAGE.test(line))) {
      return undefined;
    }
    const texts = new Map<string, string>();
    for (let i = 0; i < parts.length; i += 2) {
      texts.set(posix.normalize(parts[i] as string), parts[i + 1] as string);
    }
    return new Dump(posix.normalize(parts[0] as string), texts);
  }

  /** The files that an `include` names. Undefined if one is missing. */
  find(name: string): string[] | undefined {
    const path = posix.join(posix.isAbsolute(name) ? '/' : posix.dirname(this.main), name);
    if (!/[*?[]/.test(path)) return this.texts.has(path) ? [path] : undefined;
    const source = path.replace(/\[!?[^\]/]+\]|./gs, (token) => {
      if (token.length > 1) return token.replace('[!', '[^').replaceAll('\\', '\\\\');
      return { '*': '[^/]*', '?': '[^/]' }[token] ?? escapeRegex(token);
    });
    const glob = regexOf(`^${source}$`);
    return glob && [...this.texts.keys()].filter((file) => finds(glob, file)).sort();
  }
}
