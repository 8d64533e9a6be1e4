import { useEffect, useState } from 'preact/hooks';
import { type Query, withQuery } from '../http.ts';

/** A page and its filters. They are in the URL's fragment, so links and the Back button work. */
export interface Route {
  readonly page: string;
  readonly query: Query;
}

export const linkTo = (page: string, query: Query = {}): string => withQuery(`#/${page}`, query);

export function goTo(page: string, query: Query): void {
  location.hash = linkTo(page, query);
}

function currentRoute(): Route {
  const [, page = '', search] = /^#\/([^?]*)(.*)$/.exec(location.hash) ?? [];
  return { page, query: Object.fromEntries(new URLSearchParams(search)) };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(currentRoute);
  useEffect(() => {
    const follow = (): void => setRoute(currentRoute());
    follow();
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, []);
  return route;
}
