import type { Findings } from '../findings.ts';
import { always, type Choices, chain, mapOutcomes, simplified } from '../selection/choices.ts';
import { where } from '../selection/condition.ts';
import { isOptional, type Value } from './template.ts';
import type { Variables } from './variables.ts';

/** One kind of key of a zone. Keys of different kinds never share a counter. */
export interface Key {
  readonly by: readonly string[];
  /** What tells it from the zone's other kinds. */
  readonly label: string;
}

/** Works out which requests give a zone which key. nginx does not limit those with an empty one. */
export class Keys {
  constructor(
    private readonly variables: Variables,
    private readonly findings: Findings,
  ) {}

  of(template: string, place: string): Choices<Key | undefined> {
    const known = new Map<string, Key>();
    const values = chain(this.variables.fill(template, place), withoutMissing);
    const keys = mapOutcomes(values, (value) => {
      if (value.length === 0) return undefined;
      const id = JSON.stringify(
        value.map((piece) => (typeof piece === 'string' ? [piece] : piece.field)),
      );
      if (!known.has(id)) known.set(id, this.keyOf(value, place));
      return known.get(id);
    });
    return simplified(keys);
  }

  private keyOf(value: Value, place: string): Key {
    const parts = value.filter((piece) => typeof piece !== 'string');
    if (parts.some(({ variable }) => variable === 'request_uri')) {
      this.findings.lose(
        place,
        '$request_uri has the query too, and the policy counts by the path alone',
      );
    }
    if (parts.some(({ field }) => field === 'method')) {
      this.findings.lose(
        place,
        'a policy cannot count by $request_method, so methods share a bucket',
      );
    }
    const by = [...new Set(parts.map(({ field }) => field))].filter((field) => field !== 'method');
    const words = value.map((piece) =>
      typeof piece === 'string' ? piece : piece.field.replace(/.*:/, ''),
    );
    return { by: by.length > 0 ? by : ['global'], label: words.join('-').toLowerCase() };
  }
}

/**
 * In nginx a missing header adds nothing to a key, while a policy puts the address in its place.
 * That comes to the same only if the key has the address already.
 */
function withoutMissing(value: Value): Choices<Value> {
  if (value.some((piece) => typeof piece !== 'string' && piece.field === 'ip'))
    return always(value);
  return value.reduce<Choices<Value>>(
    (choices, piece) =>
      chain(choices, (start) =>
        typeof piece !== 'string' && isOptional(piece.field)
          ? [
              { when: where(piece.field, [{ kind: 'present' }]), outcome: [...start, piece] },
              ...always(start),
            ]
          : always([...start, piece]),
      ),
    always([]),
  );
}
