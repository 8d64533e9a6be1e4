import { Command } from 'commander';
import { loadPolicy, type Place } from '../config/load.ts';
import { SetupError } from '../core/setup-error.ts';
import { toWire } from '../core/text.ts';
import { parseAddress } from '../http/address.ts';
import type { BodyNeeds } from '../policy/body-fields.ts';
import type { SentRequest } from '../policy/request.ts';
import {
  DEFAULT_ADDRESS,
  describedRequest,
  type RequestLine,
  readRequestLine,
  readWholeBody,
} from '../tools/explain/described-request.ts';
import { explainRequest, explanationOf } from '../tools/explain/explanation.ts';
import { explanationAsJson } from '../tools/explain/json.ts';
import { placeOption } from './place-option.ts';

interface Flags {
  at: Place;
  as?: string;
  header?: string[];
  address: string;
  data?: string;
  json?: boolean;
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
  .option('--address <ip>', 'who connects: the client, or a proxy', DEFAULT_ADDRESS)
  .option('--as <consumer>', "the caller, as a middleware's identify would name it")
  .addOption(placeOption())
  .option('--json', 'print one JSON object')
  .action(async (file: string, words: string[], flags: Flags) => {
    const policy = await loadPolicy(file, {}, undefined, flags.at);
    const body = Buffer.from(flags.data ?? '');
    const sent = requestFrom(words, flags, body);
    const readBody = (needs: BodyNeeds) => readWholeBody(policy, sent, body, needs);
    console.log(
      flags.json
        ? JSON.stringify(explanationAsJson(await explanationOf(policy, sent, readBody)), null, 2)
        : (await explainRequest(policy, sent, readBody)).join('\n'),
    );
  });

function requestFrom(words: string[], flags: Flags, body: Buffer): SentRequest {
  const line = requestLineFrom(words);
  const peer = parseAddress(flags.address);
  if (peer === undefined) throw new SetupError([`--address: "${flags.address}" is no IP address`]);

  const rawHeaders = (flags.header ?? []).flatMap((header) => {
    const [, name, value = ''] = /^\s*([^\s:]+)\s*:(.*)$/s.exec(header) ?? [];
    // The header may hold a key, so the message does not repeat it.
    if (name === undefined) throw new SetupError(["--header: write it as 'Name: value'"]);
    return [name, toWire(value.trim())];
  });
  const vouched = flags.as === undefined ? undefined : { consumer: flags.as };
  return { ...describedRequest(line, rawHeaders, peer, body), vouched };
}

function requestLineFrom(words: string[]): RequestLine {
  try {
    return readRequestLine(words);
  } catch (error) {
    throw new SetupError([(error as Error).message]);
  }
}
