/** For a mistake in an application's set-up, which every request would otherwise report. */
export function warnOnce(message: string): () => void {
  let hasWarned = false;
  return () => {
    if (!hasWarned) console.warn(message);
    hasWarned = true;
  };
}
