// An error about a policy goes to the log and to the admin API, so it must not repeat a secret.
// A slip in the YAML can turn a secret into a key, so a key is shown only as far as it looks like a name.

const NAME = /^[A-Za-z$_.-]+(?:6[A-Za-z]*)?$/;
const LONGEST_NAME = 19;

const isName = (text: string): boolean => text.length <= LONGEST_NAME && NAME.test(text);

/** `Authorization: Bearer abc` gives `Authorization…`, and a random word only `…`. */
export function redactedKey(key: string): string {
  const [start = ''] = key.split(/[\s:=]/, 1);
  if (start === key) return isName(key) ? key : '…';
  return isName(start) ? `${start}…` : '…';
}
