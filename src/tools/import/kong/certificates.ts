// Kong's file holds certificates and keys themselves, and a policy names files. A key is never
// printed, so the policy names a file for each, and a note says what to save in it.

import { X509Certificate } from 'node:crypto';
import { slug } from '../draft.ts';
import type { Findings } from '../findings.ts';
import type { UpstreamTls } from '../routes.ts';
import type { Entity } from './entity.ts';

const FOLDER = 'certificates';
const ANY_NAME = '*';

interface Pair {
  readonly cert: string;
  readonly key: string;
}

export class Certificates {
  /** Those that have a server name, with the default one first. */
  readonly served: Pair[];
  private readonly declared: Entity[];

  constructor(
    private readonly root: Entity,
    private readonly findings: Findings,
  ) {
    this.declared = root.children('certificates');
    const named = this.declared
      .map((entity) => ({ entity, names: this.namesOf(entity) }))
      .filter(({ names }) => names.length > 0)
      .sort((a, b) => Number(b.names.includes(ANY_NAME)) - Number(a.names.includes(ANY_NAME)));
    for (const { entity, names } of named) this.reportUncovered(entity, names);
    this.served = named.flatMap(({ entity }) => [
      this.pairOf(entity),
      ...(entity.has('cert_alt') ? [this.pairOf(entity, '_alt')] : []),
    ]);
  }

  /** A service's own client certificate goes before that of its upstream. */
  towards(service: Entity, upstream: Entity | undefined): UpstreamTls {
    const owner = [service, upstream].find((each) => each?.has('client_certificate'));
    const id = owner?.reference('client_certificate');
    const client = this.declared.find((each) => id !== undefined && each.text('id') === id);
    if (owner && !client) this.reportMissing(owner, 'client_certificate');
    return { ca: this.authoritiesOf(service), ...(client && this.pairOf(client)) };
  }

  private authoritiesOf(service: Entity): string | undefined {
    const ids = service.texts('ca_certificates');
    if (ids.length === 0) return undefined;
    const known = this.root.children('ca_certificates').map((each) => each.text('id'));
    if (!ids.every((id) => known.includes(id)))
      return this.reportMissing(service, 'ca_certificates');
    const file = `${FOLDER}/ca-${ids.map((id) => known.indexOf(id) + 1).join('-')}.pem`;
    this.findings.note(
      service.place,
      `save the cert of ${ids.join(' and ')} in ca_certificates as ${file}, beside the policy`,
    );
    return file;
  }

  private namesOf(certificate: Entity): string[] {
    const id = certificate.text('id');
    const apart = this.root
      .children('snis')
      .filter((sni) => id !== undefined && sni.reference('certificate') === id);
    return [...certificate.names('snis'), ...apart.flatMap((sni) => sni.text('name') ?? [])];
  }

  private pairOf(certificate: Entity, suffix = ''): Pair {
    const label = slug(certificate.text('id') ?? '') || this.declared.indexOf(certificate) + 1;
    const [cert, key] = [`${FOLDER}/${label}${suffix}.pem`, `${FOLDER}/${label}${suffix}.key`];
    this.findings.note(
      certificate.place,
      `save this cert${suffix} as ${cert} and its key${suffix} as ${key}, beside the policy`,
    );
    return { cert, key };
  }

  /** Kong goes by `snis`, and a policy by the names in the certificate. */
  private reportUncovered(certificate: Entity, names: readonly string[]): void {
    let parsed: X509Certificate;
    try {
      parsed = new X509Certificate(certificate.text('cert') ?? '');
    } catch {
      // It is in a vault or a template.
      return;
    }
    for (const name of names) {
      if (name === ANY_NAME || parsed.checkHost(name.replace(/^\*/, 'any'))) continue;
      this.findings.lose(
        certificate.place,
        `this certificate is not for ${name}, so callers of that name may get another`,
      );
    }
  }

  private reportMissing({ place }: Entity, field: string): undefined {
    this.findings.lose(place, `${field} is not in this file, so this upstream may give 502s`);
  }
}
