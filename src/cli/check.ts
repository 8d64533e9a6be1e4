import { Command } from 'commander';
import { loadPolicy } from '../policy/file/load.ts';

export const check = new Command('check')
  .description('check a policy file, and list everything that is wrong with it')
  .argument('<policy>', 'a YAML policy file')
  .action(async (file: string) => {
    const { rules, routes, forwardAuth, trustedProxies } = await loadPolicy(file);
    for (const { limit, cost } of rules) {
      if (limit.count > 0 && cost > limit.capacity + limit.queue) {
        console.error(
          `${file}: limits.${limit.name}: a cost of ${cost} never fits, so all that it matches gets a 403`,
        );
      }
    }
    if (forwardAuth && trustedProxies === 0) {
      console.error(
        `${file}: without trustedProxies, nothing that ${forwardAuth} says of a request is believed`,
      );
    }
    const upstreams = new Set(routes.map(({ upstream }) => upstream.url.origin));
    const counted = (count: number, noun: string): string =>
      `${count} ${noun}${count === 1 ? '' : 's'}`;
    console.log(
      `${file} is valid: ${counted(rules.length, 'limit')}, ${forwardAuth ? `for ${forwardAuth}` : counted(upstreams.size, 'upstream')}`,
    );
  });
