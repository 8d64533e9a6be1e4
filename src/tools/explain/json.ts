// What `explain --json` prints.

import { numberOf } from '../../core/money.ts';
import type { Charge } from '../../core/store.ts';
import { faultAnswer } from '../../http/answers.ts';
import type { Evaluation } from '../../policy/evaluation.ts';
import type { Explanation, Section } from './explanation.ts';

export function explanationAsJson({ evaluation, notes, sections }: Explanation): object {
  const { request, destination, fault } = evaluation;
  const { consumer = null, tenant = null, plan = null } = request.identity ?? {};
  return {
    client: request.address.text,
    caller: request.identity ? { consumer, tenant, plan } : null,
    upstreams: destination?.upstream.urls.map(({ origin }) => origin) ?? [],
    outcome: outcomeOf(evaluation),
    fault: fault ? { code: fault, status: faultAnswer(fault).status } : null,
    notes,
    limits: sections.map((section) => limitAsJson(section, evaluation)),
  };
}

function outcomeOf({ isPreflight, exemption, fault, isQuotaQuery }: Evaluation): string {
  if (isPreflight) return 'preflight';
  if (fault) return 'turned-away';
  if (isQuotaQuery) return 'balances';
  return exemption ? 'exempt' : 'up-to-limits';
}

function limitAsJson({ rule, lines }: Section, { charges, seats = [] }: Evaluation): object {
  const { name, algorithm, shadow } = rule.limit;
  const own = [...charges, ...seats].filter(({ limit }) => limit.name === name);
  const [heading = '', ...details] = lines;
  return {
    name,
    algorithm: algorithm.name,
    shadow,
    applies: own.length > 0,
    reason: heading.slice(`${name}: `.length),
    charges: own.map(chargeAsJson),
    details: details.map((detail) => detail.trim()),
  };
}

const chargeAsJson = ({ limit, key, cost }: Charge): object => ({
  key,
  cost: numberOf(limit, cost),
  capacity: limit.fairQueue ? undefined : numberOf(limit, limit.capacity),
  currency: limit.currency,
});
