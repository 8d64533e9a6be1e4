import { Command } from 'commander';
import { policyFromFlags } from '../config/load.ts';
import { SetupError } from '../core/setup-error.ts';
import { jsonOf } from '../tools/replay/report/safe-text.ts';
import { type LogFlags, onLogs, withLogFlags } from './log-flags.ts';

interface Flags extends LogFlags {
  untouched: string;
  by?: string;
  trustedProxies?: string;
}

export const suggest = withLogFlags(
  new Command('suggest').description('propose a rate and burst from access logs, as a policy'),
)
  .option('--untouched <percent>', 'the share of clients that must have nothing refused', '99%')
  .option('--by <key>', 'what has a bucket of its own (default: ip)')
  .option('--trusted-proxies <list>', 'whose X-Forwarded-For counts: ranges, or a number of hops')
  .action(async (logs: string[], flags: Flags) => {
    // Loaded here, so that a gateway does not carry the replay.
    const { suggestLimit } = await import('../tools/replay/suggest.ts');
    const { suggestedPolicy, suggestionText } = await import('../tools/replay/report/terminal.ts');
    const { by, trustedProxies, key, cost } = flags;
    const percent = readPercent(flags.untouched);
    const trial = policyFromFlags({
      upstream: 'http://upstream.invalid',
      trustedProxies,
      limits: { client: { rate: '1/s', by: by ?? 'ip' } },
    });
    const suggestion = await onLogs(logs, flags, (files, options) =>
      suggestLimit(files, { ...options, percent, by: by ?? 'ip', policy: trial }),
    );
    const policy = suggestedPolicy(suggestion, { trustedProxies });
    const notes = [
      ...(key && !by
        ? [`Clients were told apart by ${key}. Unless that is the address, set by to match.`]
        : []),
      ...(cost
        ? [`The numbers count ${cost}. Have the gateway charge that, with cost and settle.`]
        : []),
      'Set upstream, and the policy is ready.',
    ];
    console.log(
      flags.json ? jsonOf({ ...suggestion, policy }) : suggestionText(suggestion, policy, notes),
    );
  });

function readPercent(text: string): number {
  const percent = Number(text.replace(/\s*%$/, ''));
  // 0.99 may mean 99%, so a small number needs its sign.
  if (percent <= 100 && percent > (text.endsWith('%') ? 0 : 1)) return percent;
  throw new SetupError([`--untouched: write a percentage up to 100, such as 99.5%, not ${text}`]);
}
