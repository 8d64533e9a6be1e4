const COLOURS = ['#1d4ed8', '#6b7280', '#a21caf', '#c2410c'];
const [WIDTH, HEIGHT, LEFT, TOP] = [740, 200, 60, 40];

/** The part of the polite tenants' requests that was served in each second, for each `[name, seconds]`. */
export function chartOf(runs, { floodAt, end }) {
  const x = (second) => (LEFT + (second / (end - 1)) * WIDTH).toFixed(1);
  const y = (percent) => (TOP + (1 - percent / 100) * HEIGHT).toFixed(1);
  const lines = runs.map(([name, seconds], i) => {
    const points = seconds.map(
      ({ served, polite }, at) => `${x(at)},${y((100 * served) / polite)}`,
    );
    const left = LEFT + [0, 110, 240, 460][i];
    return `<g stroke="${COLOURS[i]}" stroke-width="${i === 0 ? 3 : 2}"><polyline points="${points.join(' ')}" fill="none"/><path d="M${left} 286h20"/></g><text x="${left + 26}" y="290">${name}</text>`;
  });
  return [
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 830 310" font-family="sans-serif" font-size="12">',
    "<title>The other tenants' requests that are served while one tenant floods</title>",
    '<rect width="830" height="310" fill="#fff"/>',
    `<rect x="${x(floodAt)}" y="${TOP}" width="${(x(end - 1) - x(floodAt)).toFixed(1)}" height="${HEIGHT}" fill="#fef2f2"/>`,
    `<text x="${LEFT}" y="24" font-weight="bold">The other tenants' requests that are served</text>`,
    `<text x="${x(floodAt + 3)}" y="${y(60)}" fill="#991b1b">One tenant sends three times the backend's capacity</text>`,
    ...[0, 25, 50, 75, 100].map(
      (percent) =>
        `<path d="M${LEFT} ${y(percent)}h${WIDTH}" stroke="#e5e7eb"/><text x="${LEFT - 6}" y="${y(percent)}" dy="4" text-anchor="end">${percent}%</text>`,
    ),
    ...[0, 10, 20, 30].map(
      (second) =>
        `<text x="${x(second)}" y="${TOP + HEIGHT + 18}" text-anchor="middle">${second} s</text>`,
    ),
    ...lines.reverse(),
    '</svg>\n',
  ].join('\n');
}
