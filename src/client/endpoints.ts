const MOST_REMEMBERED = 2000;
const MOST_SEGMENTS = 12;

export interface Placement<Limit> {
  readonly limit: Limit;
  /** Whether this endpoint has shown the limit, or two of its neighbours have. */
  readonly isSure: boolean;
}

interface Folder<Limit> extends Placement<Limit> {
  /** The segment below it that last showed the limit. */
  readonly child: string;
}

/** Which limit each endpoint falls under. A new one is taken to be like its nearest neighbours. */
export class Endpoints<Limit> {
  private readonly byPath = new Map<string, Folder<Limit>>();

  placementOf(endpoint: string): Placement<Limit> | undefined {
    for (let path = endpoint; ; path = path.slice(0, Math.max(0, path.lastIndexOf('/')))) {
      const known = this.byPath.get(path);
      if (known || path === '') return known;
    }
  }

  /** Tells whether that may have changed the placement of any other call. */
  learn(endpoint: string, limit: Limit): boolean {
    if (this.byPath.get(endpoint)?.limit === limit) return false;
    const before = this.placementOf(endpoint);
    let hasChanged = before?.limit !== limit || !before.isSure;
    let path = '';
    for (const child of endpoint.split('/').slice(1, MOST_SEGMENTS)) {
      const known = this.byPath.get(path);
      const isSure = known?.limit === limit && (known.isSure || known.child !== child);
      hasChanged ||= known !== undefined && (known.limit !== limit || known.isSure !== isSure);
      this.remember(path, { limit, isSure, child });
      path += `/${child}`;
    }
    this.pin(endpoint, limit);
    return hasChanged;
  }

  /** For this endpoint alone. */
  pin(endpoint: string, limit: Limit): void {
    this.remember(endpoint, { limit, isSure: true, child: '' });
  }

  private remember(path: string, folder: Folder<Limit>): void {
    this.byPath.delete(path);
    this.byPath.set(path, folder);
    if (this.byPath.size <= MOST_REMEMBERED) return;
    const [oldest = ''] = this.byPath.keys();
    this.byPath.delete(oldest);
  }
}
