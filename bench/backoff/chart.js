const COLOURS = ['#6b7280', '#c2410c', '#1d4ed8', '#0f766e', '#a21caf'];
const [WIDTH, HEIGHT, LEFT, TOP] = [330, 220, 60, 40];

/** A panel with a logarithmic axis, since the curves lie decades apart. */
function panel(title, curves, key, left) {
  const values = curves.flat().map((point) => Math.log10(point[key]));
  const [low, high] = [Math.floor(Math.min(...values)), Math.ceil(Math.max(...values))];
  const x = (count) => (left + (count / 200) * WIDTH).toFixed(1);
  const y = (power) => (TOP + ((high - power) / (high - low)) * HEIGHT).toFixed(1);
  const powers = Array.from({ length: high - low + 1 }, (_, i) => low + i);
  return [
    `<text x="${left}" y="24" font-weight="bold">${title}</text>`,
    ...powers.map(
      (power) =>
        `<path d="M${left} ${y(power)}h${WIDTH}" stroke="#e5e7eb"/><text x="${left - 6}" y="${y(power)}" dy="4" text-anchor="end">${(10 ** power).toLocaleString('en-US')}</text>`,
    ),
    ...[50, 100, 150, 200].map(
      (count) =>
        `<text x="${x(count)}" y="${TOP + HEIGHT + 18}" text-anchor="middle">${count}</text>`,
    ),
    `<text x="${left}" y="${TOP + HEIGHT + 18}">Clients</text>`,
    ...curves.map((curve, i) => {
      const points = curve.map((point) => `${x(point.count)},${y(Math.log10(point[key]))}`);
      return `<polyline points="${points.join(' ')}" fill="none" stroke="${COLOURS[i]}" stroke-width="2"/>`;
    }),
  ];
}

export function chartOf(names, curves) {
  const legend = names.map(
    (name, i) =>
      `<path d="M${LEFT + i * 140} 306h20" stroke="${COLOURS[i]}" stroke-width="3"/><text x="${LEFT + i * 140 + 26}" y="310">${name}</text>`,
  );
  return [
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 830 330" font-family="sans-serif" font-size="12">',
    '<title>Calls and completion time by the number of clients, for five kinds of backoff</title>',
    '<rect width="830" height="330" fill="#fff"/>',
    ...panel('Calls', curves, 'calls', LEFT),
    ...panel('Completion time, ms', curves, 'time', 2 * LEFT + WIDTH + 25),
    ...legend,
    '</svg>\n',
  ].join('\n');
}
