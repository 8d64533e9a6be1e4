// The certificates that nginx shows to callers, and its TLS towards upstreams.

import { resolve } from 'node:path';
import type { Findings } from '../findings.ts';
import type { UpstreamTls } from '../routes.ts';
import { oneOrAll } from '../selection/written-match.ts';
import { type Block, type Context, type Directive, inherited, setting } from './directive.ts';
import { rootsOf } from './includes.ts';
import type { Site } from './servers.ts';

const NAMES_A_FILE = /^((proxy|grpc)_)?ssl_(certificate(_key)?|trusted_certificate)$/;
const NOT_A_FILE = /\$|^(data|engine|store):/;
// These are carried over, or choose among things that Node negotiates by itself.
const UPSTREAM_OPTIONS =
  /^(verify(_depth)?|(server_)?name|certificate(_key|_cache)?|trusted_certificate|session_reuse|protocols|ciphers)$/;

/** nginx finds a certificate from the folder of its main file, which is not the policy's. */
export function withFullFileNames(top: Block): Block {
  const main = (top.find(({ name }) => name === 'http') ?? top[0])?.place.replace(/:\d+$/, '');
  const [root = ''] = main === undefined || main === '-' ? ['/etc/nginx'] : rootsOf(main);
  const complete = (directive: Directive): Directive => {
    const { name, args, block } = directive;
    if (block) return { ...directive, block: block.map(complete) };
    const [file] = args;
    const isFile = file && NAMES_A_FILE.test(name) && !NOT_A_FILE.test(file);
    return isFile ? { ...directive, args: [resolve(root, file)] } : directive;
  };
  return top.map(complete);
}

/** The policy's `tls`, which begins with the default server's. */
export function servedCertificates({ listener, onSocket }: Site, findings: Findings): unknown {
  if (!listener.isTls) return undefined;
  const pairs = onSocket.flatMap(({ root }) => pairsIn(root.context, 'ssl_', findings));
  const distinct = [...new Map(pairs.map((pair) => [pair.cert, pair])).values()];
  return distinct.length > 0 ? oneOrAll(distinct) : undefined;
}

/** `module` is `proxy` or `grpc`, and `groupName` is that of the `upstream` block, if there is one. */
export function upstreamTls(
  { pass, context }: { readonly pass: Directive; readonly context: Context },
  module: string,
  groupName: string | undefined,
  findings: Findings,
): UpstreamTls {
  const prefix = `${module}_ssl_`;
  const leaveOut = ({ name, place }: Directive): undefined =>
    void findings.lose(place, `${name} is left out, so the upstream may be unreachable`);
  for (const directive of context.flat()) {
    const { name } = directive;
    if (name.startsWith(prefix) && !UPSTREAM_OPTIONS.test(name.slice(prefix.length)))
      leaveOut(directive);
  }
  const verifies = setting(context, `${prefix}verify`) === 'on';
  if (!verifies) {
    findings.lose(
      pass.place,
      "Weirgate checks this upstream's certificate, and nginx did not: set ca if it is your own",
    );
  }
  const [named] = inherited(context, `${prefix}name`);
  const written = named?.args[0] ?? '$proxy_host';
  // A group's name is a real one only if nginx held a certificate to it.
  let servername = verifies ? groupName : undefined;
  if (named && written !== '$proxy_host')
    servername = written.includes('$') ? leaveOut(named) : written.replace(/:\d+$/, '');
  const ca = setting(context, `${prefix}trusted_certificate`);
  return { servername, ca, ...pairsIn(context, prefix, findings)[0] };
}

/** No message repeats an argument, which may be the key itself. */
function pairsIn(
  context: Context,
  prefix: string,
  findings: Findings,
): { cert: string; key: string }[] {
  const keys = inherited(context, `${prefix}certificate_key`);
  return inherited(context, `${prefix}certificate`).flatMap(({ name, args, place }, i) => {
    const [cert = '', key = ''] = [args[0], keys[i]?.args[0]];
    if (cert === '') return [];
    if (key === '' || NOT_A_FILE.test(cert) || NOT_A_FILE.test(key)) {
      findings.lose(place, `${name} is left out, as a policy needs a file for it and for its key`);
      return [];
    }
    const [passwords] = inherited(context, `${prefix}password_file`);
    if (passwords) findings.lose(place, `${key} must have no password: decrypt it if it has one`);
    return [{ cert, key }];
  });
}
