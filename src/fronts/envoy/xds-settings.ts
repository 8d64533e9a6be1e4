import { readFileSync } from 'node:fs';
import { type ConnectionOptions, rootCertificates } from 'node:tls';
import type { Environment } from '../../config/environment.ts';
import { readWholeNumber } from '../../core/values.ts';
import { MAX_MESSAGE_BYTES } from '../../transport/grpc/messages.ts';
import type { XdsOptions } from './rules/xds-source.ts';

const XDS = 'CONFIG_GRPC_XDS_';

export function readXdsSettings(env: Environment): Omit<XdsOptions, 'mergeDomains' | 'quotaMode'> {
  const authority = env.read(`${XDS}SERVER_URL`, parseTarget) ?? 'localhost:18000';
  const metadata = env.pairs(`${XDS}CLIENT_ADDITIONAL_HEADERS`, ':');
  const maxMessageBytes =
    env.read('XDS_CLIENT_MAX_MSG_SIZE_IN_BYTES', (text) => readWholeNumber(text, 0)) ||
    MAX_MESSAGE_BYTES;
  return {
    target: { authority, metadata, maxMessageBytes, tls: undefined },
    readTls: env.flag(`${XDS}SERVER_USE_TLS`) ? tlsReader(env) : () => undefined,
    nodeId: env.text(`${XDS}NODE_ID`) ?? 'default',
    nodeMetadata: env.pairs(`${XDS}NODE_METADATA`, '='),
    firstRetryMs: env.duration('XDS_CLIENT_BACKOFF_INITIAL_INTERVAL') || 1000,
    longestRetryMs: env.duration('XDS_CLIENT_BACKOFF_MAX_INTERVAL') || 10_000,
  };
}

function parseTarget(text: string): string {
  const authority = /^(?:dns:(?:\/\/\/)?)?((?:[\w.-]+|\[[\da-f:.]+\]):\d+)$/i.exec(text)?.[1];
  if (authority) return authority;
  throw new Error(`must be host:port, but is "${text}"`);
}

function tlsReader(env: Environment): () => ConnectionOptions {
  const names = ['SERVER_TLS_CACERT', 'CLIENT_TLS_CERT', 'CLIENT_TLS_KEY'].map(
    (name) => XDS + name,
  );
  for (const name of names) env.file(name);
  const named = env.systemRoots();
  const roots = named.length > 0 ? named : rootCertificates;
  const servername = env.text(`${XDS}SERVER_TLS_SAN`);
  return () => {
    const [ca, cert, key] = names
      .map((name) => env.text(name))
      .map((path) => path && readFileSync(path, 'utf8'));
    return {
      ca: ca ? [...roots, ca] : [...roots],
      ...(cert && key && { cert, key }),
      ...(servername && { servername }),
    };
  };
}
