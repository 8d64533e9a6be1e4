import { Findings } from '../findings.ts';
import { always, type Choices, chain, mapOutcomes, simplified } from '../selection/choices.ts';
import { all, type Block, type Directive, refuse, within } from './directive.ts';
import { geoChoices } from './geo.ts';
import { MapTable } from './map.ts';
import type { Server, Site } from './servers.ts';
import { MAX_NESTING } from './syntax.ts';
import { fieldOf, isFixed, type Piece, splitTemplate, type Value } from './template.ts';

const MAX_PARTS = 64;
const ADDRESS: Piece = { variable: 'remote_addr', field: 'ip' };

interface Definitions {
  readonly site: Site;
  /** Each `map` and `geo`, and the first `set`, by the variable's name in lower case. */
  readonly tables: ReadonlyMap<string, Directive>;
  readonly sets: ReadonlyMap<string, Directive>;
}

/** Works out what a text with variables comes to, for each kind of request. */
export class Variables {
  private readonly values = new Map<string, Choices<Value>>();
  private readonly open = new Set<string>();

  private constructor(
    private readonly definitions: Definitions,
    private readonly findings: Findings,
  ) {}

  static of(http: Block, site: Site, findings: Findings): Variables {
    const byName = (directives: Directive[], at: number): Map<string, Directive> =>
      new Map(directives.map((each) => [(each.args.at(at) ?? '').slice(1).toLowerCase(), each]));
    const tables = byName([...all(http, 'map'), ...all(http, 'geo')], -1);
    const sets = byName(all([...within(http)], 'set').reverse(), 0);
    return new Variables({ site, tables, sets }, findings);
  }

  /** The same variables, for requests that are known to be in one server. */
  within(server: Server): Variables {
    const site = { ...this.definitions.site, servers: always(server) };
    return new Variables({ ...this.definitions, site }, this.findings);
  }

  /** Undefined where `fill` would have had to report a difference. */
  exactly(template: string): Choices<Value> | undefined {
    return this.ifExact((trial) => trial.fill(template, ''));
  }

  /** The same for the results of a `map`. */
  exactlyMapped(map: Directive): Choices<Value> | undefined {
    return this.ifExact((trial) => trial.mapped(map));
  }

  private ifExact(work: (trial: Variables) => Choices<Value>): Choices<Value> | undefined {
    const findings = new Findings();
    const values = work(new Variables(this.definitions, findings));
    return findings.list().length === 0 ? values : undefined;
  }

  /** `standIn` takes the place of a variable that a policy has no word for. */
  fill(template: string, place: string, standIn: Value = [ADDRESS]): Choices<Value> {
    let choices = always<Value>([]);
    for (const [i, word] of splitTemplate(template).entries()) {
      if (word === '') continue;
      const next = i % 2 === 0 ? always<Value>([word]) : this.variable(word, place, standIn);
      choices = chain(choices, (start) => mapOutcomes(next, (end) => [...start, ...end]));
      if (choices.some(({ outcome }) => outcome.length > MAX_PARTS)) {
        refuse({ place }, `this has over ${MAX_PARTS} parts`);
      }
    }
    return choices;
  }

  private variable(variable: string, place: string, standIn: Value): Choices<Value> {
    const { site, tables, sets } = this.definitions;
    const name = variable.toLowerCase();
    const [table, set] = [tables.get(name), sets.get(name)];
    const field = fieldOf(variable);
    if (set && (table || field)) {
      this.findings.lose(set.place, `this set is left out, so $${name} keeps its earlier value`);
    }
    if (table) return this.values.get(name) ?? this.lookUp(name, table);
    if (field) return always([{ variable, field }]);
    if (name === 'server_name') {
      return mapOutcomes(site.servers, ({ names: [first = ''] }) => (first ? [first] : []));
    }
    const { isTls, port } = site.listener;
    if (name === 'scheme') return always([isTls ? 'https' : 'http']);
    if (name === 'https') return always(isTls ? ['on'] : []);
    if (name === 'server_port') return always([port]);
    const words = standIn.map((piece) => (typeof piece === 'string' ? piece : piece.field));
    const effect = words.length > 0 ? `${words.join(' ')} stands in for it` : 'it counts as empty';
    this.findings.lose(place, `a policy has nothing like $${variable}, so ${effect}`);
    return always(standIn);
  }

  private lookUp(name: string, table: Directive): Choices<Value> {
    if (this.open.has(name)) refuse(table, `$${name} depends on itself`);
    if (this.open.size > MAX_NESTING) {
      refuse(table, `maps are nested more than ${MAX_NESTING} levels deep`);
    }
    for (const { args, place } of all(table.block, 'include')) {
      this.findings.lose(place, `${args[0]} is not found, so its entries are left out`);
    }
    const found = { ...table, block: table.block?.filter((entry) => entry.name !== 'include') };
    this.open.add(name);
    const choices =
      table.name === 'geo'
        ? mapOutcomes(geoChoices(found, this.findings), (text) => (text ? [text] : []))
        : this.mapped(found);
    this.open.delete(name);
    this.values.set(name, choices);
    return choices;
  }

  private mapped(table: Directive): Choices<Value> {
    const { args, place } = table;
    if (args.length !== 2) refuse(table, 'write map SOURCE $variable { }');
    const map = new MapTable(table, this.findings);
    return chain(this.fill(args[0] as string, place, []), (source) =>
      // What a regex captures is a part of the source, which is the nearest thing to it.
      chain(simplified(map.choicesFor(source)), (result) =>
        this.fill(result, place, isFixed(source) ? [ADDRESS] : source),
      ),
    );
  }
}
