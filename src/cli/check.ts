import { Command } from 'commander';
import { loadPolicy } from '../config/load.ts';
import { describeExcess, describeLimit } from '../core/limit.ts';
import { addressRules } from '../policy/evaluation.ts';
import { limitsOf } from '../policy/rule.ts';
import { counted } from '../replay/report/sections.ts';

export const check = new Command('check')
  .description('check a policy file, and list everything that is wrong with it')
  .argument('<policy>', 'a YAML policy file')
  .action(async (file: string) => {
    const policy = await loadPolicy(file);
    const { rules, routes = [], forwardAuth, trustedProxies, directory, refusesUnknown } = policy;
    for (const { limit, cost } of rules) {
      if (limit.count > 0 && Number(cost) > limit.capacity + limit.queue) {
        console.error(
          `${file}: limits.${limit.name}: a cost of ${cost} never fits, so all that it matches gets a 403`,
        );
      }
    }
    for (const plan of new Set(directory.consumers().map(({ plan }) => plan))) {
      if (plan === undefined || rules.some(({ plans }) => plans.has(plan))) continue;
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
