// Turns an nginx `log_format` into a regular expression.

const VARIABLE = /\$(?:\{(\w+)\}|(\w+))/;
const QUOTED = String.raw`[^"\\]*(?:\\.[^"\\]*)*`;
const LIST = String.raw`[^\s,]+(?:(?:, ?| : )[^\s,]+)*`;

/** What a variable looks like wherever it stands. */
const SHAPES: Record<string, string> = {
  remote_addr: String.raw`[\w.:%[\]-]+(?:, ?[\w.:%[\]-]+)*`,
  remote_port: String.raw`\d+`,
  request_length: String.raw`\d+`,
  status: String.raw`\d{1,3}|-1?`,
  is_args: String.raw`\??`,
  x_forwarded_for: String.raw`[\w:., -]*`,
  virtual_host: String.raw`[\w.-]+:\d+|[a-zA-Z_][\w.-]*`,
  // Istio adds fields after the flags. The last two are the bytes received and sent.
  envoy_details: String.raw`\S.{0,300}? \d+ +\d+`,
  // Such as `via sendfile()`.
  uwsgi_details: String.raw` (?:via \w+\(\) )?`,
  haproxy_captures: String.raw`(?:\{[^}]*\} ){0,2}`,
};

/** What it looks like where only a space would end it. */
const SPACED_SHAPES: Record<string, string> = {
  time_local: String.raw`\S+ [+-]\d{4}`,
  request: String.raw`\S+ \S+(?: HTTP/[\d.]+)?`,
  // A name may have spaces. A dash among its words shows that they are other fields.
  remote_user: String.raw`-|(?!- )[^\s[]+(?: (?!- )[^\s[]+){0,4}`,
  args: String.raw`\S*`,
  query_string: String.raw`\S*`,
};

export interface Template {
  /** The variables, in the order of the pattern's groups. */
  readonly names: readonly string[];
  readonly pattern: RegExp;
}

/** Each part after the first may be missing from a line, which may also go on past the last. */
export function compileTemplate(parts: readonly string[]): Template {
  const names: string[] = [];
  const sources = parts.map((part) => {
    const pieces = part.split(new RegExp(VARIABLE, 'g'));
    let source = literal(pieces[0] as string);
    for (let i = 1; i < pieces.length; i += 3) {
      const name = (pieces[i] ?? pieces[i + 1]) as string;
      const [before, after] = [pieces[i - 1] as string, pieces[i + 2] as string];
      const shape = shapeOf(name, before, after, i + 3 >= pieces.length);
      if (name !== '_') names.push(name);
      source += `(${name === '_' ? '?:' : ''}${shape})${literal(after)}`;
    }
    // A line that was cut short lacks its last quote.
    return source.replace(/"$/, '(?:"|$$)');
  });
  return {
    names,
    pattern: new RegExp(`^${sources.reduceRight((rest, part) => `${part}(?:${rest})?`)}`),
  };
}

function shapeOf(name: string, before: string, after: string, isLast: boolean): string {
  const [end] = after;
  if (Object.hasOwn(SHAPES, name)) return SHAPES[name] as string;
  if (end === '"') return QUOTED;
  if (end === undefined && !isLast) return name.endsWith('uri') ? '[^\\s?"]+' : '[^\\s/?"]+';
  if (end !== undefined && end !== ' ') return `[^${literal(end)}]*`;
  if (Object.hasOwn(SPACED_SHAPES, name) && !before.endsWith('"'))
    return SPACED_SHAPES[name] as string;
  if (/^upstream_(addr|status|\w+_(time|length))$|forwarded_for$/.test(name)) return LIST;
  return end === undefined && name.startsWith('http_') ? '.*' : '\\S+';
}

const literal = (text: string): string =>
  text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&').replace(/ +/g, '[ \\t]+');

/** Takes the string, or the whole directive as nginx.conf has it. */
export function readLogFormat(written: string): string {
  const strings = written.trim().replace(/^log_format\s+\S+\s+(escape=\w+\s+)?/, '');
  const isQuoted = strings !== written.trim() || strings.startsWith("'");
  const quoted = [...strings.matchAll(/'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"/gs)];
  const format = isQuoted ? quoted.map(([, single, double]) => single ?? double).join('') : strings;
  if (!VARIABLE.test(format)) {
    throw new RangeError(
      `write an nginx log_format in single quotes, such as '$remote_addr [$time_local] "$request"'`,
    );
  }
  return format
    .replaceAll('\\t', '\t')
    .replace(/\\(["'])/g, '$1')
    .trim();
}
