import { Admitter } from '../../admission/admitter.ts';
import { Bans } from '../../admission/bans.ts';
import type { Config } from '../../config/config.ts';
import { Exchange } from '../../gate/exchange.ts';
import type { Claims } from '../../policy/directory.ts';
import type { SentRequest } from '../../policy/request.ts';
import { poolsOn } from '../replay/seating.ts';
import { storeOn } from '../replay/store-on-clock.ts';
import type { Answer, Step } from './case.ts';
import { PlayedRequest } from './played-request.ts';
import { VirtualTime } from './virtual-time.ts';

/** Plays a case from empty counters, and gives the answers to each of its steps. */
export function playCase(
  written: Config,
  start: number,
  steps: readonly Step[],
): Promise<Answer[][]> {
  const time = new VirtualTime(start);
  const policy = acceptingTokensOf(steps, written);
  return time.during(async () => {
    const store = storeOn(time.clock, policy.maxKeys);
    const admitter = new Admitter(store, {}, Bans.of(store), poolsOn(time.clock, store));
    const played: PlayedRequest[][] = [];
    let unanswered = 0;
    for (const step of steps) {
      const [requests, sent]: [PlayedRequest[], SentRequest] = [[], withToken(step)];
      played.push(requests);
      for (let i = 0; i < step.repeat; i++) {
        const sentAtMs = step.atMs + i * step.everyMs;
        await time.advanceTo(start + sentAtMs);
        const request = new PlayedRequest(step, sentAtMs, policy, time);
        requests.push(request);
        unanswered++;
        request.onEnd(() => unanswered--);
        new Exchange(admitter, request).start(policy, sent);
      }
    }
    await time.advanceUntil(() => unanswered === 0);
    return played.map((requests) => requests.map((request) => request.answer()));
  });
}

function tokenOf(claims: Claims): string {
  const parts = [{ alg: 'HS256', typ: 'JWT' }, claims, 'unsigned'];
  return parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.');
}

function withToken({ request, claims }: Step): SentRequest {
  if (claims === undefined) return request;
  const rawHeaders = [...request.rawHeaders, 'authorization', `Bearer ${tokenOf(claims)}`];
  return { ...request, rawHeaders };
}

/** A test has none of the policy's keys, so the valid tokens are those that stand for its `claims`. */
function acceptingTokensOf(steps: readonly Step[], policy: Config): Config {
  if (policy.tokens === undefined) return policy;
  const valid = new Map(steps.map(({ claims }) => [claims && tokenOf(claims), claims]));
  const { tenantClaim, planClaim } = policy.tokens;
  return { ...policy, tokens: { tenantClaim, planClaim, verify: (token) => valid.get(token) } };
}
