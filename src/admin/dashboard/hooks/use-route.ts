import { useEffect, useState } from 'preact/hooks';
import { type Query, withQuery } from '../http.ts';
import type { CustomerName } from '../record-types.ts';
import { refresh } from '../refresh.ts';

/** A page and its filters. They are in the URL's fragment, so links and the Back button work. */
export interface Route {
  readonly page: string;
  readonly query: Query;
  /** A filter that may be an API key. Back restores it, but it is never in the URL. */
  readonly secret: string | undefined;
}

export const linkTo = (page: string, query: Query = {}): string => withQuery(`#/${page}`, query);

export const linkToCustomer = ({ kind, name }: CustomerName): string => linkTo(kind, { name });

/** A search for what is already shown reads it again. */
export function goTo(page: string, query: Query, secret?: string): void {
  const link = linkTo(page, query);
  if (link === location.hash && secret === currentRoute().secret) refresh();
  else history.pushState({ secret }, '', link);
  dispatchEvent(new Event('hashchange'));
}

/** Changes the present page's address, without adding a step to go Back through. */
export function amendQuery(changes: Query): void {
  const { page, query } = currentRoute();
  history.replaceState(history.state, '', linkTo(page, { ...query, ...changes }));
  dispatchEvent(new Event('hashchange'));
}

function currentRoute(): Route {
  const [, page = '', search] = /^#\/([^?]*)(.*)$/.exec(location.hash) ?? [];
  const query = Object.fromEntries(new URLSearchParams(search));
  return { page, query, secret: history.state?.secret };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(currentRoute);
  useEffect(() => {
    const follow = (): void => setRoute(currentRoute());
    const listening = new AbortController();
    follow();
    for (const event of ['hashchange', 'popstate'])
      addEventListener(event, follow, { signal: listening.signal });
    return () => listening.abort();
  }, []);
  return route;
}
