// Says where each part of a request's key comes from.

import { isFallbackPart, withoutMark } from '../../core/key.ts';
import { isVerified, type KeyPart, keyReader, mayBeSecret } from '../../policy/keys.ts';
import type { PathMatch } from '../../policy/match.ts';
import type { PolicyRequest } from '../../policy/request.ts';
import type { Rule } from '../../policy/rule.ts';

export function explainPart(
  part: KeyPart,
  rule: Rule,
  request: PolicyRequest,
  hits: readonly PathMatch[],
): string {
  const isHashed = rule.keyOptions.fingerprint && mayBeSecret(part);
  const lack = isVerified(part) ? 'the caller has none' : 'it is missing';
  const values = keyReader([part], rule.keyOptions)(request, hits).map((value) => {
    if (isFallbackPart(value)) return `${lack}, so the address stands in`;
    return isHashed ? 'a fingerprint of its value' : withoutMark(value);
  });
  const label = `by ${part.kind}${part.name && `:${part.name}`}`;
  if (values.length === 1) return `${label}: ${values[0]}`;
  return `${label}: it can be read in ${values.length} ways, and each is charged: ${values.join('; ')}`;
}
