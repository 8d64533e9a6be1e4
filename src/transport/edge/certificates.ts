import { X509Certificate } from 'node:crypto';
import type { Certificate } from '../listen.ts';

/** At most one certificate for each type of key. OpenSSL takes the one that the caller can use. */
export interface CertificateSet {
  readonly cert: string[];
  readonly key: string[];
}

interface NamedCertificate extends Certificate {
  readonly position: number;
  readonly names: readonly string[];
  readonly keyType: string | undefined;
}

/**
 * Chooses among certificates by the names that they are for. Node's SNICallback cannot do this: it
 * takes one certificate for a name, and serves the default one instead if that has a better type of key.
 */
export class Certificates<Prepared> {
  /** False if every caller gets the same. */
  readonly dependOnName: boolean;
  private readonly byName = new Map<string, NamedCertificate[]>();
  private readonly defaults: NamedCertificate[];
  private readonly prepared = new Map<string, Prepared>();

  constructor(
    certificates: readonly Certificate[],
    /** Called once for each set, when a caller first needs it. */
    private readonly prepare: (set: CertificateSet) => Prepared,
  ) {
    const entries = certificates.map(entryOf);
    for (const entry of entries) {
      for (const name of entry.names)
        this.byName.set(name, [...(this.byName.get(name) ?? []), entry]);
    }
    this.defaults = entries.filter(({ names }) => names.join() === entries[0]?.names.join());
    this.dependOnName = this.defaults.length < entries.length;
  }

  /** A whole name goes before a wildcard, which stands for one label. Other names get the first. */
  for(serverName: string): Prepared {
    const name = serverName.toLowerCase().replace(/\.$/, '');
    const entries =
      this.byName.get(name) ?? this.byName.get(name.replace(/^[^.]+/, '*')) ?? this.defaults;
    const chosen = entries.filter(
      (entry) => entry === entries.find(({ keyType }) => keyType === entry.keyType),
    );
    const id = chosen.map(({ position }) => position).join();
    const prepared =
      this.prepared.get(id) ??
      this.prepare({ cert: chosen.map(({ cert }) => cert), key: chosen.map(({ key }) => key) });
    this.prepared.set(id, prepared);
    return prepared;
  }
}

function entryOf(certificate: Certificate, position: number): NamedCertificate {
  const { subjectAltName = '', subject = '', publicKey } = new X509Certificate(certificate.cert);
  // Node escapes a comma inside a name, so none can pass for two.
  const written = subjectAltName.match(/(?<=(?:^|, )DNS:)[^,]+/g) ?? subject.match(/(?<=^CN=).+/gm);
  const names = [...new Set(written?.map((name) => name.toLowerCase()))].sort();
  return { ...certificate, position, names, keyType: publicKey.asymmetricKeyType };
}
