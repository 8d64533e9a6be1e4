// Says what each fair queue does with a request, and why it would wait or be turned away.

import type { SeatRequest } from '../../admission/seat.ts';
import { describeLimit, type FairQueueSettings, UNLIMITED } from '../../core/limit.ts';
import type { Evaluation } from '../../policy/evaluation.ts';
import { matchAny, matchesStrictly } from '../../policy/match.ts';
import type { PolicyRequest } from '../../policy/request.ts';
import { allowanceOf, type Rule } from '../../policy/rule.ts';
import { count, counted, seconds } from '../replay/report/words.ts';
import { firstMatch, sourceOfNumbers, whyMatched, whyPassedOver } from './conditions.ts';
import { explainPart } from './key-parts.ts';

export function explainQueue(rule: Rule, evaluation: Evaluation): string[] {
  const { request, policy, seats } = evaluation;
  const { name, shadow } = rule.limit;
  const seat = seats?.find(({ limit }) => limit.name === name);
  if (seat === undefined) return [`${name}: ${whyNoSeat(rule, evaluation)}`];

  const { limit, key, upstream } = seat;
  const source = limit === rule.limit ? '' : `, for ${sourceOfNumbers(rule, request)}`;
  const hits = matchAny(rule.match, request);
  const keys = rule.keysOf(request, hits);
  const status = policy.refusals.get(name)?.status ?? 429;
  const details = [
    `numbers: ${describeLimit(limit)}, ${limit.algorithm.name}${source}`,
    `key: ${key}`,
    ...(keys.length === 1 && keys[0] === key
      ? rule.by.map((part) => explainPart(part, rule, request, hits))
      : ['it has several keys or one that is too long, so the address stands in']),
    `priority: ${seat.priority}${whyPriority(rule, seat, request)}`,
    ...describeWait(limit.fairQueue as FairQueueSettings, upstream),
    `it is turned away with a ${status} after that wait, or sooner if its key keeps sending more than its share, or is the heaviest when over ${count(policy.maxWaiting)} wait`,
    shadow
      ? 'a shadow, which only counts those waits and refusals'
      : 'if it is turned away, no other limit charges it',
  ];
  return [
    `${name}: applies, as ${whyMatched(firstMatch(rule.match, request))}`,
    ...details.map((detail) => `  ${detail}`),
  ];
}

function whyNoSeat(rule: Rule, { request, policy }: Evaluation): string {
  const passedOver = whyPassedOver(rule, request);
  if (passedOver) return passedOver;
  const first = policy.queues.find((each) => !each.limit.shadow && !whyPassedOver(each, request));
  if (!rule.limit.shadow && first !== rule)
    return `does not apply, as the earlier queue ${first?.limit.name} matches it`;
  return allowanceOf(rule, request.identity) === UNLIMITED
    ? `is lifted for ${sourceOfNumbers(rule, request)}`
    : 'is decided once the body has been read';
}

function whyPriority({ priority }: Rule, seat: SeatRequest, request: PolicyRequest): string {
  if (typeof priority !== 'object') return '';
  if (seat.priority === 'normal') return ', as it matches neither high nor low';
  const match =
    seat.priority === 'high'
      ? priority.high.find((each) => matchesStrictly(each, request))
      : firstMatch(priority.low, request);
  return `, as ${whyMatched(match)}`;
}

function describeWait({ max, maxWaitMs }: FairQueueSettings, upstream: string): string[] {
  const seats =
    max === undefined
      ? "as many seats as the upstream's latency and errors show room for"
      : `${counted(max, 'seat')} over the whole fleet`;
  const longest =
    maxWaitMs === undefined ? "follows the upstream's latency, from 1 to 30 s" : seconds(maxWaitMs);
  return [
    `pool: ${seats}${upstream && `, for ${upstream}`}`,
    'it waits only while no seat is free, and then the key that has used the least upstream time for its weight goes next',
    `longest wait: ${longest}`,
  ];
}
