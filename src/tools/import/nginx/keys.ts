import type { Findings } from '../findings.ts';
import { always, type Choices, chain, mapOutcomes, simplified } from '../selection/choices.ts';
import { where } from '../selection/condition.ts';
import { all, type Block, type Directive, refuse, within } from './directive.ts';
import { geoChoices } from './geo.ts';
import { MapTable } from './map.ts';
import type { Server } from './servers.ts';
import { MAX_NESTING } from './syntax.ts';
import { fieldOf, isOptional, type Piece, splitTemplate, type Value } from './template.ts';

/** One kind of key of a zone. Keys of different kinds never share a counter. */
export interface Key {
  readonly by: readonly string[];
  /** What tells it from the zone's other kinds. */
  readonly label: string;
}

const ADDRESS: Piece = { variable: 'remote_addr', field: 'ip' };

/** Works out which requests give a zone which key. nginx does not limit those with an empty one. */
export class Keys {
  private readonly tables = new Map<string, Directive>();
  private readonly values = new Map<string, Choices<Value>>();
  private readonly sets: readonly Directive[];
  private readonly open = new Set<string>();

  constructor(
    http: Block,
    private readonly servers: Choices<Server>,
    private readonly findings: Findings,
  ) {
    this.sets = all([...within(http)], 'set');
    for (const directive of http.filter(({ name }) => name === 'map' || name === 'geo')) {
      this.tables.set((directive.args.at(-1) ?? '').slice(1).toLowerCase(), directive);
    }
  }

  of(template: string, place: string): Choices<Key | undefined> {
    const known = new Map<string, Key>();
    const values = chain(this.fill(template, place), withoutMissing);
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

  /** `unknown` stands in for a variable that a policy has no word for. */
  private fill(template: string, place: string, unknown: Value = [ADDRESS]): Choices<Value> {
    let choices = always<Value>([]);
    for (const [i, word] of splitTemplate(template).entries()) {
      if (word === '') continue;
      const next = i % 2 === 0 ? always<Value>([word]) : this.variable(word, place, unknown);
      choices = chain(choices, (start) => mapOutcomes(next, (end) => [...start, ...end]));
      if (choices.some(({ outcome }) => outcome.length > 64))
        refuse({ place }, 'this has over 64 parts');
    }
    return choices;
  }

  private variable(variable: string, place: string, unknown: Value): Choices<Value> {
    const name = variable.toLowerCase();
    const table = this.tables.get(name);
    const set = table && this.sets.find(({ args }) => args[0]?.toLowerCase() === `$${name}`);
    if (set)
      this.findings.lose(
        set.place,
        `this set is left out, so $${name} keeps the value of its ${table?.name}`,
      );
    if (table) return this.values.get(name) ?? this.lookUp(name, table);
    if (name === 'server_name') {
      return mapOutcomes(this.servers, ({ names: [first = ''] }) => (first ? [first] : []));
    }
    const field = fieldOf(variable);
    if (field) return always([{ variable, field }]);
    const standIn = unknown
      .map((piece) => (typeof piece === 'string' ? piece : piece.field))
      .join(' ');
    const effect = standIn ? `${standIn} stands in for it` : 'it counts as empty';
    this.findings.lose(place, `a policy has nothing like $${variable}, so ${effect}`);
    return always(unknown);
  }

  private lookUp(name: string, table: Directive): Choices<Value> {
    const { args, place } = table;
    if (this.open.has(name)) refuse(table, `$${name} depends on itself`);
    if (this.open.size > MAX_NESTING)
      refuse(table, `maps are nested more than ${MAX_NESTING} levels deep`);
    this.open.add(name);
    let choices: Choices<Value>;
    if (table.name === 'geo') {
      choices = mapOutcomes(geoChoices(table, this.findings), (text) => (text ? [text] : []));
    } else {
      if (args.length !== 2) refuse(table, 'write map SOURCE $variable { }');
      const map = new MapTable(table, this.findings);
      choices = chain(this.fill(args[0] as string, place, []), (source) =>
        // What a regex captures is a part of the source, which is the nearest thing to it.
        chain(simplified(map.choicesFor(source)), (result) =>
          this.fill(
            result,
            place,
            source.some((piece) => typeof piece !== 'string') ? source : [ADDRESS],
          ),
        ),
      );
    }
    this.open.delete(name);
    this.values.set(name, choices);
    return choices;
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
