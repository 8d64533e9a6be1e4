import { writeFile } from 'node:fs/promises';
import { basename } from 'node:path';
import { Command } from 'commander';
import type { Place } from '../config/load.ts';
import { loadOfflinePolicy } from '../config/offline-policy.ts';
import { SetupError } from '../core/setup-error.ts';
import { readWholeNumber } from '../core/values.ts';
import { leftOutNote } from '../tools/left-out.ts';
import type { NamedPolicy } from '../tools/replay/replay.ts';
import { jsonOf } from '../tools/replay/report/safe-text.ts';
import { type LogFlags, onLogs, readFlag, withLogFlags } from './log-flags.ts';
import { placeOption } from './place-option.ts';

/** The report is printed, but it leaves out a limit. An error, which prints none, is 1. */
const EXIT_PARTIAL = 2;

interface Flags extends LogFlags {
  at: Place;
  compare?: string;
  html?: string;
  top: string;
}

export const replay = withLogFlags(
  new Command('replay')
    .description('run access logs through a policy, and report who would be limited')
    .argument('<policy>', 'a YAML policy file'),
)
  .option('--compare <policy>', 'another policy: show who gains and who loses by it')
  .option('--html <file>', 'also write a report with charts, as one .html file')
  .option('--top <count>', 'how many clients to list', '10')
  .addOption(placeOption())
  .action(async (file: string, logs: string[], flags: Flags) => {
    // Loaded here, so that a gateway does not carry the replay.
    const { replayLogs } = await import('../tools/replay/replay.ts');
    const { isPartial } = await import('../tools/replay/report/headline.ts');
    const { reportText } = await import('../tools/replay/report/terminal.ts');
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
      policy: await loadOfflinePolicy(path, flags.at),
    });
    const policy = await load(file);
    const leftOut = leftOutNote(policy.policy.elsewhere);
    if (leftOut) console.error(leftOut);
    const other = compare === undefined ? undefined : await load(compare);
    const report = await onLogs(logs, flags, (files, options) =>
      replayLogs(policy, files, { ...options, other, top, tryAlgorithms: html !== undefined }),
    );
    console.log(json ? jsonOf(report) : reportText(report));
    if (isPartial(report)) process.exitCode = EXIT_PARTIAL;
    if (html === undefined) return;
    const { reportHtml } = await import('../tools/replay/report/html.ts');
    await writeFile(html, reportHtml(report)).catch((error) => {
      throw new SetupError([`cannot write ${html}: ${(error as Error).message}`]);
    });
    if (!json) console.log(`\nThe report with charts is in ${html}`);
  });
