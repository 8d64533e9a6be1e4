import { writeFile } from 'node:fs/promises';
import { basename } from 'node:path';
import { Command } from 'commander';
import { isMapValue } from '../config/fields.ts';
import { loadPolicy, type Overrides } from '../config/load.ts';
import { SetupError } from '../core/setup-error.ts';
import { readWholeNumber } from '../core/values.ts';
import { type NamedPolicy, replayLogs } from '../tools/replay/replay.ts';
import { reportHtml } from '../tools/replay/report/html.ts';
import { jsonOf } from '../tools/replay/report/safe-text.ts';
import { reportText } from '../tools/replay/report/terminal.ts';
import { type LogFlags, onLogs, readFlag, withLogFlags } from './log-flags.ts';

interface Flags extends LogFlags {
  compare?: string;
  html?: string;
  top: string;
}

const STAND_IN = 'http://upstream.invalid';

/** A replay reaches no server, so a production policy needs none of its secrets or files. */
function offline(written: Overrides): Overrides {
  const { listen, tls, forwardAuth, store, state, workers, admin, upstream, routes, ...rest } =
    written;
  const unplugged = (route: unknown): unknown =>
    isMapValue(route) ? { ...route, upstream: STAND_IN } : route;
  return {
    ...rest,
    routes: routes === undefined ? routes : [routes].flat().map(unplugged),
    upstream: upstream === undefined && routes !== undefined ? upstream : STAND_IN,
    jwt: written.jwt && { secret: 'a stand-in, as a replay verifies no token' },
  };
}

export const replay = withLogFlags(
  new Command('replay')
    .description('run access logs through a policy, and report who would be limited')
    .argument('<policy>', 'a YAML policy file'),
)
  .option('--compare <policy>', 'another policy: show who gains and who loses by it')
  .option('--html <file>', 'also write a report with charts, as one .html file')
  .option('--top <count>', 'how many clients to list', '10')
  .action(async (file: string, logs: string[], flags: Flags) => {
    const { html, compare, json } = flags;
    // `--html access.log` would write over the log.
    if (html !== undefined && !/\.html?$/i.test(html)) {
      throw new SetupError([`--html: name a file that ends in .html, not ${html}`]);
    }
    if (/\.(log|gz|csv|jsonl)(\.\d+)?$/i.test(file)) {
      throw new SetupError([`the policy comes first, as in: weirgate replay policy.yaml ${file}`]);
    }
    const top = readFlag('top', () => readWholeNumber(flags.top, 0));
    // A report is made to be shared, so it names folders only to tell two policies apart.
    const isNamesake = compare !== undefined && basename(compare) === basename(file);
    const load = async (path: string): Promise<NamedPolicy> => ({
      name: isNamesake ? path : basename(path),
      policy: await loadPolicy(path, {}, offline),
    });
    const policy = await load(file);
    const other = compare === undefined ? undefined : await load(compare);
    const report = await onLogs(logs, flags, (files, options) =>
      replayLogs(policy, files, { ...options, other, top, tryAlgorithms: html !== undefined }),
    );
    console.log(json ? jsonOf(report) : reportText(report));
    if (html === undefined) return;
    await writeFile(html, reportHtml(report)).catch((error) => {
      throw new SetupError([`cannot write ${html}: ${(error as Error).message}`]);
    });
    if (!json) console.log(`\nThe report with charts is in ${html}`);
  });
