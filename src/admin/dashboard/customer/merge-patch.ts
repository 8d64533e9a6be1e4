type JsonObject = Readonly<Record<string, unknown>>;

export const isJsonObject = (value: unknown): value is JsonObject =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** The JSON merge patch from one value to another. It names only what differs, so it undoes nobody else's change. */
export function patchBetween(before: unknown, after: unknown): unknown {
  if (!isJsonObject(before) || !isJsonObject(after)) return after;
  const [old, wanted] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  return Object.fromEntries(
    [...new Set([...old.keys(), ...wanted.keys()])]
      .filter((key) => JSON.stringify(old.get(key)) !== JSON.stringify(wanted.get(key)))
      .map((key) => [key, patchBetween(old.get(key), wanted.get(key) ?? null)]),
  );
}
