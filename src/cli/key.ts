import { buffer } from 'node:stream/consumers';
import { Command } from 'commander';
import { SetupError } from '../core/setup-error.ts';
import { newApiKey } from '../customers/api-keys.ts';
import { hashApiKey } from '../policy/identity.ts';

export const key = new Command('key')
  .description('make an API key, and the hash of it that goes in a policy')
  .option('--stdin', 'hash the keys on standard input, one a line, in place of making one')
  .action(async ({ stdin }: { stdin?: boolean }) => {
    if (stdin) {
      for (const given of await keysOnStdin()) console.log(`sha256:${hashApiKey(given)}`);
      return;
    }
    const made = newApiKey();
    console.log(`key:  ${made}\nhash: sha256:${hashApiKey(made)}`);
    console.error(
      'Give the key to its consumer, and put the hash in the policy. Neither is stored.',
    );
  });

async function keysOnStdin(): Promise<Buffer[]> {
  const lines = new TextDecoder().decode(await buffer(process.stdin)).split(/[\r\n]+/);
  const keys = lines.map((line) => line.trim()).filter(Boolean);
  if (keys.length === 0) throw new SetupError(['there is no key on standard input']);
  return keys.map((given) => Buffer.from(given));
}
