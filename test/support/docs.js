import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, readProjectFile } from './files.js';

export const PAGES = [
  'README.md',
  ...readdirSync(join(ROOT, 'docs'), { recursive: true })
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];

/** Every fenced example in a language, over all pages. */
export function examples(language) {
  return PAGES.flatMap((page) => {
    const blocks = readProjectFile(page).matchAll(
      new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, 'gms'),
    );
    return [...blocks].map(([, code], i) => ({ name: `${page.replace(/\W/g, '-')}-${i}`, code }));
  });
}
