/** The samples in Prometheus's text, by their names and labels as written there. */
export function samplesOf(text) {
  const lines = text.split('\n').filter((line) => line !== '' && !line.startsWith('#'));
  return Object.fromEntries(
    lines.map((line) => {
      const gap = line.lastIndexOf(' ');
      return [line.slice(0, gap), Number(line.slice(gap + 1))];
    }),
  );
}

export const scrape = async ({ registry }) => samplesOf(await registry.metrics());
