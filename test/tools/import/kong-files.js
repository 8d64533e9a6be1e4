// The parts of a declarative Kong file, and a gateway that serves what is imported from one.

import { stringify } from 'yaml';
import { startUpstream, statusesOf } from '../../support/http.js';
import { gatewayFor, imported } from './support.js';

export const KEY_AUTH = { name: 'key-auth' };
export const kong = (file) =>
  imported(
    'kong',
    stringify({ _format_version: '3.0', ...file }, { aliasDuplicateObjects: false }),
  );
export const limiter = (config, rest) => ({ name: 'rate-limiting', config, ...rest });
export const route = (name, rest) => ({
  name,
  paths: [`/${name}/`],
  strip_path: false,
  preserve_host: true,
  ...rest,
});
export const service = (routes, rest) => ({ name: 'app', url: 'http://app:3000', routes, ...rest });
export const holder = (username, rest) => ({
  username,
  keyauth_credentials: [{ key: `${username}-secret` }],
  ...rest,
});

/** Serves a file. `passed` counts how many of 12 requests get through. */
export async function served(routes, rest) {
  const { url, requests } = await startUpstream();
  const result = await kong({ services: [service(routes, { url })], ...rest });
  const gateway = await gatewayFor(result.config);
  const request = (path, who) => ({ path, headers: who ? { apikey: `${who}-secret` } : {} });
  const statuses = (path, who, count) =>
    statusesOf(gateway, ...Array(count).fill(request(path, who)));
  return {
    ...result,
    gateway,
    requests,
    status: async (path, who) => (await statuses(path, who, 1))[0],
    passed: async (path, who) =>
      (await statuses(path, who, 12)).filter((status) => status === 200).length,
  };
}
