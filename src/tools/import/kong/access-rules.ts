// The plugins whose refusals a policy can say exactly. Each instance becomes a limit of 0/s.

import type { Refusal } from '../draft.ts';
import { FORBIDDEN, isRefusalStatus } from '../draft.ts';
import { always, type Choices } from '../selection/choices.ts';
import { where } from '../selection/condition.ts';
import { type Pattern, rangeOf } from '../selection/pattern.ts';
import type { Consumer, Plugin } from './declared.ts';
import { EVERY_REQUEST, NO_REQUEST } from './deny-rules.ts';
import { type Entity, isTemplate } from './entity.ts';

const TERMINATED = 503;

export interface AccessRule {
  /** Which requests of a consumer, or of a caller who is none, it refuses. */
  refuses(consumer: Consumer | undefined): Choices<boolean>;
  readonly refusal: Refusal;
}

/** Each gives a rule, or says why the instance cannot be one. */
export const ACCESS_RULES = new Map<string, (plugin: Plugin) => AccessRule | string>([
  ['acl', aclRule],
  ['ip-restriction', addressRule],
  ['request-termination', terminationRule],
]);

/** Before Kong 2.1 the lists had other names. */
function listsOf(config: Entity): { allow: string[]; deny: string[] } {
  return {
    allow: [...config.texts('allow'), ...config.texts('whitelist')],
    deny: [...config.texts('deny'), ...config.texts('blacklist')],
  };
}

function refusalOf(status: number, message: string | undefined): Refusal {
  return { status: isRefusalStatus(status) ? status : FORBIDDEN, body: message && { message } };
}

function aclRule({ config }: Plugin): AccessRule | string {
  const { allow, deny } = listsOf(config);
  if (allow.length > 0 === deny.length > 0) return 'acl must have either allow or deny';
  const listed = [...allow, ...deny];
  if (listed.some(isTemplate)) return 'acl has a template among its groups';
  const takesConsumerGroups = config.flag('include_consumer_groups');
  return {
    refuses(consumer) {
      if (!consumer) return EVERY_REQUEST;
      const groups = [
        ...consumer.aclGroups.map((each) => each.text('group') ?? ''),
        ...(takesConsumerGroups ? consumer.groups.map(({ name }) => name) : []),
      ];
      const isListed = groups.some((group) => listed.includes(group));
      const isRefused = allow.length > 0 ? !isListed : isListed || groups.some(isTemplate);
      return isRefused ? EVERY_REQUEST : NO_REQUEST;
    },
    refusal: refusalOf(FORBIDDEN, 'You cannot consume this service'),
  };
}

function addressRule({ config }: Plugin): AccessRule | string {
  const { allow, deny } = listsOf(config);
  if (allow.length + deny.length === 0) return 'ip-restriction has neither allow nor deny';
  const bad = [...allow, ...deny].find((text) => !rangeOf(text));
  if (bad !== undefined) return `${bad} is no address or range`;
  const among = (texts: string[], outcome: boolean): Choices<boolean> =>
    texts.length > 0 ? [{ when: where('ip', texts.map(rangeOf) as Pattern[]), outcome }] : [];
  const refused = [...among(deny, true), ...among(allow, false), ...always(allow.length > 0)];
  return {
    refuses: () => refused,
    refusal: refusalOf(config.number('status') ?? FORBIDDEN, config.text('message')),
  };
}

function terminationRule({ config }: Plugin): AccessRule | string {
  const status = config.number('status_code') ?? TERMINATED;
  if (status < 400 || config.flag('echo'))
    return 'request-termination gives an answer here that is no refusal';
  const trigger = config.text('trigger');
  const triggered = (['header', 'query'] as const).map((kind) => ({
    when: where(`${kind}:${trigger}`, [{ kind: 'present' }]),
    outcome: true,
  }));
  const refused = trigger === undefined ? EVERY_REQUEST : [...triggered, ...NO_REQUEST];
  const refusal = refusalOf(status, config.text('message'));
  return {
    refuses: () => refused,
    refusal: { ...refusal, body: config.text('body') ?? refusal.body },
  };
}
