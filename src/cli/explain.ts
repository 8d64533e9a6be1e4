import { Command } from 'commander';
import { loadPolicy } from '../config/load.ts';
import { SetupError } from '../core/setup-error.ts';
import { toWire } from '../core/text.ts';
import { parseAddress } from '../http/address.ts';
import { valuesOfHeader } from '../http/headers.ts';
import { splitTarget } from '../http/target.ts';
import { BodyScanner } from '../metering/body/scanner.ts';
import { UnreadableBody } from '../metering/body/unreadable.ts';
import type { SentRequest } from '../policy/request.ts';
import { explainRequest } from '../tools/explain/explanation.ts';

interface Flags {
  header?: string[];
  address: string;
  data?: string;
}

export const explain = new Command('explain')
  .description('show which limits a request would meet, with which keys, and why')
  .usage('<policy> [method] <url> [options]')
  .argument('<policy>', 'a YAML policy file')
  .argument('<request...>', 'a method (default: GET), and a URL or a path')
  .option(
    '-H, --header <header>',
    "a header, as 'Name: value'; may be repeated",
    (header: string, earlier: string[] = []) => [...earlier, header],
  )
  .option('-d, --data <body>', 'a JSON or form body. The default method is then POST')
  .option('--address <ip>', 'who connects: the client, or a proxy', '192.0.2.1')
  .action(async (file: string, words: string[], flags: Flags) => {
    const policy = await loadPolicy(file);
    const sent = requestFrom(words, flags);
    const lines = await explainRequest(policy, sent, async (needs) => {
      const body = Buffer.from(flags.data ?? '');
      if (body.length > policy.maxBody) return 'BODY_TOO_LARGE';
      try {
        const scanner = new BodyScanner(needs, valuesOfHeader(sent.rawHeaders, 'content-type'));
        scanner.push(body);
        await scanner.end();
        return scanner.fields;
      } catch (error) {
        if (error instanceof UnreadableBody) return 'BAD_BODY';
        throw error;
      }
    });
    console.log(lines.join('\n'));
  });

function requestFrom(words: string[], flags: Flags): SentRequest {
  const url = words.at(-1) as string;
  const method = words.slice(0, -1).join(' ').toUpperCase() || (flags.data ? 'POST' : 'GET');
  if (!/^[\w!#$%&'*+.^`|~-]+$/.test(method)) {
    throw new SetupError([`"${method}" is not an HTTP method: write it first, as in POST /login`]);
  }
  const [target, authority] = splitTarget(toWire(url.replace(/#.*/, ''))) ?? [];
  if (target === undefined) {
    throw new SetupError([`"${url}" is not a URL, or a path that starts with a slash`]);
  }
  const peer = parseAddress(flags.address);
  if (peer === undefined) throw new SetupError([`--address: "${flags.address}" is no IP address`]);

  const rawHeaders = (flags.header ?? []).flatMap((header) => {
    const [, name, value = ''] = /^\s*([^\s:]+)\s*:(.*)$/s.exec(header) ?? [];
    // The header may hold a key, so the message does not repeat it.
    if (name === undefined) throw new SetupError(["--header: write it as 'Name: value'"]);
    return [name, toWire(value.trim())];
  });
  const forwardedFor = valuesOfHeader(rawHeaders, 'x-forwarded-for').join() || undefined;
  const host = valuesOfHeader(rawHeaders, 'host')[0] ?? authority;
  return {
    method,
    target,
    authority: host,
    rawHeaders,
    peer,
    forwardedFor,
    hasBody: Boolean(flags.data),
  };
}
