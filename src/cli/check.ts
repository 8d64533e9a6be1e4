import { Command } from 'commander';
import type { Config } from '../config/config.ts';
import { loadPolicy } from '../config/load.ts';
import { describeExcess, describeLimit } from '../core/limit.ts';
import { addressRules } from '../policy/evaluation.ts';
import { limitsOf, matchesOf } from '../policy/rule.ts';
import { counted } from '../tools/replay/report/words.ts';

export const check = new Command('check')
  .description('check a policy file, and list everything that is wrong with it')
  .argument('<policy>', 'a YAML policy file')
  .action(async (file: string) => {
    const policy = await loadPolicy(file);
    const { rules, routes = [], forwardAuth, trustedProxies, directory, refusesUnknown } = policy;
    for (const { limit, cost: usual, costs, tokens } of rules) {
      if (tokens === 'input') continue;
      const whom = tokens ? 'each call that sets no cap on its output' : 'all that it matches';
      for (const cost of [usual, ...costs.map((each) => each.cost)]) {
        if (limit.count === 0 || cost <= limit.capacity + limit.queue) continue;
        console.error(
          `${file}: limits.${limit.name}: a cost of ${cost} never fits, so ${whom} gets a 403`,
        );
      }
    }
    for (const line of strangersIn(policy)) console.error(`${file}: ${line}`);
    for (const plan of new Set(directory.consumers().map(({ plan }) => plan))) {
      if (
        plan === undefined ||
        rules.some((rule) => rule.plans.has(plan) || matchesOf(rule).some((match) => match.plan))
      )
        continue;
      console.error(`${file}: no limit names the plan ${plan}, so it has the ordinary numbers`);
    }
    if (forwardAuth && trustedProxies === 0) {
      console.error(
        `${file}: without trustedProxies, nothing that ${forwardAuth} says of a request is believed`,
      );
    }
    if (policy.public.length > 0 && !refusesUnknown) {
      console.error(`${file}: public has no effect without unknownCallers: refuse`);
    }
    if (refusesUnknown && addressRules(policy).length === 0) {
      console.error(`${file}: no limit is by ip, so nothing slows a caller who guesses keys`);
    }
    for (const limit of limitsOf(rules)) {
      const excess = describeExcess(limit);
      if (excess)
        console.log(`${file}: limits.${limit.name}: at ${describeLimit(limit)}, ${excess}`);
    }
    const upstreams = new Set(routes.map(({ upstream }) => upstream.urls.join()));
    console.log(
      `${file} is valid: ${counted(rules.length, 'limit')}, ${forwardAuth ? `for ${forwardAuth}` : counted(upstreams.size, 'upstream')}`,
    );
  });

/** Names of callers that a limit matches, and that nobody can have. */
function* strangersIn({ rules, directory, tokens, admin }: Config): Generator<string> {
  // Customers can be added through the admin port.
  if (admin) return;
  const isKnown = {
    consumer: (name: string) => directory.consumer(name) !== undefined,
    tenant: (name: string) => tokens?.tenantClaim !== undefined || directory.hasTenant(name),
    plan: (name: string) =>
      tokens?.planClaim !== undefined || directory.consumers().some(({ plan }) => plan === name),
  };
  for (const rule of rules) {
    for (const kind of ['consumer', 'tenant', 'plan'] as const) {
      for (const name of matchesOf(rule).flatMap((match) => match[kind] ?? [])) {
        if (typeof name !== 'string' || isKnown[kind](name)) continue;
        yield `limits.${rule.limit.name}: no caller has the ${kind} ${name}, so that never matches`;
      }
    }
  }
}
