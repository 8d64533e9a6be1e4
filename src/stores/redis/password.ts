// Passwords that rotate. ioredis takes only a fixed one, so this stands in for its AUTH.

import { readFile } from 'node:fs/promises';
import type { Redis, RedisOptions } from 'ioredis';
import type { ReadPassword, RedisStoreOptions } from './options.ts';

/** `readPassword` travels in ioredis's options, so that a duplicate of the client has it too. */
export interface PasswordOptions {
  readonly password?: string | undefined;
  readonly readPassword?: ReadPassword | undefined;
}

export function passwordOptionsOf(
  { password, passwordFile }: RedisStoreOptions,
  inUrl: string | undefined,
): PasswordOptions {
  const source = passwordFile === undefined ? (password ?? inUrl) : () => passwordIn(passwordFile);
  // ioredis sends AUTH only if it has some password. This one is never sent.
  return typeof source === 'function'
    ? { password: 'unread', readPassword: source }
    : { password: source };
}

const passwordIn = async (file: string): Promise<string> =>
  (await readFile(file, 'utf8')).replace(/[\r\n]+$/, '');

export const readerOf = ({ options }: Redis): ReadPassword | undefined =>
  (options as RedisOptions & PasswordOptions).readPassword;

/** Has a client read its password again for each new connection, if it has the means. */
export function withCurrentPassword(client: Redis): Redis {
  const read = readerOf(client);
  if (read === undefined) return client;
  const { username } = client.options;
  let login: Promise<unknown> = Promise.resolve();
  return Object.assign(client, {
    auth() {
      login = currentPassword(read).then((password) =>
        client.call('auth', username ? [username, password] : [password]),
      );
      return login;
    },
    // ioredis sends SELECT without waiting for AUTH, and it must not get there first.
    select: (db: number) =>
      login.then(
        () => client.call('select', db),
        () => {},
      ),
  });
}

async function currentPassword(read: ReadPassword): Promise<string> {
  try {
    const password = await read();
    if (typeof password === 'string' && password !== '') return password;
    throw new Error('it is empty, or is not text');
  } catch (error) {
    throw new Error(`cannot read the password: ${(error as Error)?.message}`);
  }
}
