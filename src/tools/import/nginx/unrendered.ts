import { type Block, type Directive, refuse, within } from './directive.ts';

// nginx reads no variable in these, so a $ in one is a template's.
const TAKES_NO_VARIABLES =
  /^(server_name|listen|server|upstream|include|allow|deny|set_real_ip_from|limit_req|limit_conn)$/;
const VARIABLE = /\$\{?\w+\}?/;
const SERVER_NAME = /^(~.*|[\p{L}\p{N}_.*:[\]-]*)$/su;
const PLACEHOLDER = /__[A-Z]\w*__|\{\{.*\}\}/;

/** Refuses a template. Its variables could stand for any name, address or directive. */
export function refuseUnrendered(top: Block): void {
  const directives = [...within(top)];
  const defined = new Set(directives.flatMap(variablesDefinedBy));
  for (const directive of directives) {
    const variable = unrenderedIn(directive, defined);
    if (variable) refuse(directive, `${variable} is a template's variable: render it first`);
  }
}

function variablesDefinedBy({ name, args }: Directive): string[] {
  const captures = [...args.join(' ').matchAll(/\(\?P?<(\w+)>/g)].map(([, each = '']) => each);
  const own = name === 'set' ? args[0] : /^(map|geo|split_clients)$/.test(name) && args.at(-1);
  return [...captures, ...(own ? [own.slice(1)] : [])].map((each) => each.toLowerCase());
}

function unrenderedIn({ name, args }: Directive, defined: ReadonlySet<string>): string | undefined {
  if (name.includes('_by_lua')) return undefined;
  const isLiteral = TAKES_NO_VARIABLES.test(name) || (name === 'location' && args[0]?.[0] !== '~');
  const literals = isLiteral ? args.filter((arg) => !arg.startsWith('~')) : [];
  const text = [name, ...literals].join(' ');
  const inCapitals = [...args.join(' ').matchAll(/\$\{([A-Z][A-Z\d_]*)(:?-[^}]*)?\}/g)];
  return (
    inCapitals.find(([, each = '']) => !defined.has(each.toLowerCase()))?.[0] ??
    (VARIABLE.exec(text) ?? PLACEHOLDER.exec(text))?.[0] ??
    (name === 'server_name' ? args.find((arg) => !SERVER_NAME.test(arg)) : undefined)
  );
}
