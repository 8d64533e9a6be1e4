import { RemoteUnavailableError } from '../../core/replicated-map.ts';
import { DatabaseUnavailableError } from '../../customers/database/database.ts';
import { ApiError } from '../api-error.ts';
import { listAudit } from './audit.ts';
import { addBan, deleteBan, listBans } from './bans.ts';
import type { ApiAnswer, ApiCall, Context, Operation } from './call.ts';
import {
  addKey,
  deleteConsumer,
  getConsumer,
  listConsumers,
  putConsumer,
  revokeKey,
} from './consumers.ts';
import { listNodes, listRefusals } from './fleet.ts';
import { deleteTenant, getTenant, listTenants, putTenant } from './tenants.ts';
import { exportPage, importPage } from './transfer.ts';
import { getUsage } from './usage.ts';

export const OPERATIONS: Readonly<Record<string, Operation>> = {
  'GET /api/tenants': listTenants,
  'GET /api/tenants/{name}': getTenant,
  'PUT /api/tenants/{name}': putTenant,
  'DELETE /api/tenants/{name}': deleteTenant,
  'GET /api/consumers': listConsumers,
  'GET /api/consumers/{name}': getConsumer,
  'PUT /api/consumers/{name}': putConsumer,
  'DELETE /api/consumers/{name}': deleteConsumer,
  'POST /api/consumers/{name}/keys': addKey,
  'DELETE /api/consumers/{name}/keys/{id}': revokeKey,
  'GET /api/bans': listBans,
  'POST /api/bans': addBan,
  'DELETE /api/bans/{id}': deleteBan,
  'GET /api/usage': getUsage,
  'GET /api/audit': listAudit,
  'GET /api/refusals': listRefusals,
  'GET /api/nodes': listNodes,
};

/** The steps of an export and an import, which have no path of their own. */
const STEPS: Readonly<Record<string, Operation>> = { export: exportPage, import: importPage };

export async function operate(context: Context, call: ApiCall): Promise<ApiAnswer> {
  try {
    return await ((OPERATIONS[call.operation] ?? STEPS[call.operation]) as Operation)(
      context,
      call,
    );
  } catch (error) {
    if (!(error instanceof RemoteUnavailableError)) throw error;
    const advice = call.operation.startsWith('GET')
      ? 'Try again.'
      : 'The change may not have been made: send it again with the same Idempotency-Key.';
    throw new ApiError(
      'STORE_UNAVAILABLE',
      `${error instanceof DatabaseUnavailableError ? 'The database' : 'Redis'} did not answer (${error.message}). ${advice}`,
    );
  }
}
