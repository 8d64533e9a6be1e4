const ABSOLUTE_TARGET = /^https?:\/\/([^/?#]*)\/?(.*)$/i;
const AUTHORITY = /^(?:[\w.~-]*|\[[\w:.%]+\])(?::\d*)?$/;

export const isAuthority = (text: string): boolean => AUTHORITY.test(text);

/** A target's path and query, and its host if it is a whole URL. */
export function splitTarget(url: string): [target: string, authority?: string] | undefined {
  if (url.startsWith('/')) return [url];
  const [, authority, rest] = ABSOLUTE_TARGET.exec(url) ?? [];
  return authority === undefined ? undefined : [`/${rest}`, authority];
}
