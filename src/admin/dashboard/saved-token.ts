const NAME = 'weirgate-admin-token';

/** A browser that blocks site data throws at the mere mention of its storage. */
function tabStorage(): Storage | undefined {
  try {
    return sessionStorage;
  } catch {
    return undefined;
  }
}

let token = tabStorage()?.getItem(NAME) ?? undefined;

export const savedToken = {
  get: (): string | undefined => token,
  set(value: string): void {
    token = value;
    tabStorage()?.setItem(NAME, value);
  },
  forget(): void {
    token = undefined;
    tabStorage()?.removeItem(NAME);
  },
};
