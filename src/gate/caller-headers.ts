import type { HeaderList } from '../http/fields.ts';
import { headerText } from '../http/quota-headers.ts';
import type { PolicyRequest } from '../policy/request.ts';

/** Whether some server would take a caller's header, by its lower-case name, for one of those below. */
export const posesAsOurs = (name: string): boolean =>
  /^x[-_.](request[-_.]id$|weirgate[-_.])/.test(name);

/** What an upstream is told of a request: its id, and who is known to be calling. */
export function callerHeaders({ id, identity }: PolicyRequest): HeaderList {
  const headers = ['x-request-id', id];
  if (identity?.consumer) headers.push('x-weirgate-consumer', headerText(identity.consumer));
  if (identity?.tenant) headers.push('x-weirgate-tenant', headerText(identity.tenant));
  if (identity?.plan) headers.push('x-weirgate-plan', headerText(identity.plan));
  return headers;
}
