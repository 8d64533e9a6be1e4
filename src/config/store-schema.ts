import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import type { z } from 'zod';
import { parseSyncInterval } from '../algorithms/limit-options.ts';
import { FAILURE_MODES } from '../stores/fleet/options.ts';
import {
  conflictIn,
  parseNodeAddress,
  parsePrefix,
  parseRedisUrl,
  parseTimeout,
  type RedisStoreOptions,
} from '../stores/redis/options.ts';
import {
  choice,
  either,
  flag,
  isMapValue,
  oneOrList,
  scalar,
  section,
  text,
  wholeNumber,
} from './fields.ts';
import { certificateFile, fileContents } from './network-schema.ts';

/** Text that the store will read, checked here so that a fault is reported with its line. */
const checkedBy = (parse: (text: string) => unknown): z.ZodType<string> =>
  text((written) => {
    parse(written);
    return written;
  });

const url = checkedBy(parseRedisUrl);
const nodes = oneOrList(checkedBy(parseNodeAddress), { commas: true });
const credentials = {
  username: text(String).optional(),
  password: scalar({ type: 'string' }, String).optional(),
};

/** The error leaves out the path, since a password may have been written in its place. */
const readablePath = (folder: string): z.ZodType<string> =>
  text((name) => {
    const path = resolve(folder, name);
    try {
      readFileSync(path);
    } catch (error) {
      throw new Error(`must be a file that can be read (${(error as NodeJS.ErrnoException).code})`);
    }
    return path;
  });

export function storeSchema(folder: string): z.ZodType<RedisStoreOptions> {
  const tls = section({
    ca: certificateFile(folder).optional().describe('A PEM file of the certificates to trust.'),
    cert: certificateFile(folder).optional().describe('A PEM file of a client certificate.'),
    key: fileContents(folder).optional().describe('A PEM file of its private key.'),
    servername: text(String).optional().describe("The name in the server's certificate."),
  });
  const asMap = section({
    url: url.optional().describe('redis:// or rediss://'),
    socket: text(String).optional().describe('The path of a Unix socket.'),
    cluster: nodes.optional().describe('Some nodes of a Cluster, as host:port.'),
    sentinel: section({ name: text(String), nodes, ...credentials })
      .optional()
      .describe("The primary's name, and the Sentinels with their own credentials."),
    ...credentials,
    passwordFile: readablePath(folder)
      .optional()
      .describe('A file of the password, which is read for each new connection.'),
    db: wholeNumber(0).optional(),
    tls: either(isMapValue, tls, flag).optional(),
    prefix: checkedBy(parsePrefix).optional().describe('Starts every key. Default: weirgate.'),
    timeout: checkedBy(parseTimeout).optional().describe('The wait for Redis. Default: 100ms.'),
    syncInterval: checkedBy(parseSyncInterval)
      .optional()
      .describe('For periodic limits. Default: 200ms.'),
    minNodes: wholeNumber(1)
      .optional()
      .describe('The fewest nodes to share among in an outage. Default: workers.'),
    onFailure: choice(FAILURE_MODES)
      .optional()
      .describe('How to decide without Redis. Default: local.'),
  }).superRefine((options, context) => {
    const conflict = conflictIn(options);
    if (conflict) context.addIssue(conflict);
  });
  return either(isMapValue, asMap, url).transform((store) =>
    typeof store === 'string' ? { url: store } : store,
  );
}
