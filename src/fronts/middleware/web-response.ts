import { bytesOf } from '../../core/text.ts';
import type { HttpAnswer } from '../../http/answers.ts';
import { headersNamed } from '../../http/fields.ts';
import { type Head, headersBesideBody, setHeaders } from './outcome.ts';

export function responseOf({ status, headers, body }: HttpAnswer): Response {
  const response = new Response(body === '' ? null : bytesOf(body), { status });
  return changed(response, (head) => setHeaders(head, headers));
}

/** The application's own refusal, with those of the usual headers that it lacks. */
export function withUsualHeaders(own: Response, usual: HttpAnswer): Response {
  const lacking = headersNamed(headersBesideBody(usual), (name) => !own.headers.has(name));
  return changed(own, (head) => setHeaders(head, lacking));
}

/** The response with other headers, or a copy of it if need be. */
export function changed(response: Response, change: (head: Head) => void): Response {
  const changeIn = (target: Response): Response => {
    const { headers } = target;
    change({
      getHeader: (name) => headers.get(name),
      setHeader: (name, value) => headers.set(name, value),
    });
    return target;
  };
  try {
    return changeIn(response);
  } catch {
    // A fetched response or a redirect cannot be changed, and copying each one would be slow.
    return response.status < 200 ? response : changeIn(new Response(response.body, response));
  }
}
