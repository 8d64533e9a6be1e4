import { createHash } from 'node:crypto';

export const hashOf = (key) => `sha256:${createHash('sha256').update(key).digest('hex')}`;

/** A consumer whose API key is `key-NAME`. */
export const consumer = (name, more) => ({ [name]: { keys: [hashOf(`key-${name}`)], ...more } });

export const as = (name) => ({ headers: { 'x-api-key': `key-${name}` } });

export const bearing = (token) => ({ headers: { authorization: `Bearer ${token}` } });

export const quotaOf = ({ headers }) =>
  headers['x-ratelimit-limit'] &&
  `${headers['x-ratelimit-remaining']} of ${headers['x-ratelimit-limit']}`;
