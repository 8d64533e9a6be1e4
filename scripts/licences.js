import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { readJson } from './manifest.js';

/** The name, version and licence of each package that these modules come from. */
export function licencesOf(modules) {
  const folders = modules.flatMap(
    (path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path.replaceAll('\\', '/')) ?? [],
  );
  const notices = [...new Set(folders)].map((folder) => {
    const { name, version, license } = readJson(join(folder, 'package.json'));
    return `${name} ${version} (${license})\n\n${licenceIn(folder)}\n`;
  });
  const preface = 'These packages are bundled into Weirgate, each under its own licence.\n';
  return [preface, ...notices.sort()].join(`\n${'-'.repeat(80)}\n\n`);
}

function licenceIn(folder) {
  const textsOf = (pattern) =>
    readdirSync(folder)
      .filter((name) => pattern.test(name))
      .map((name) => readFileSync(join(folder, name), 'utf8').trim());
  const files = textsOf(/^(licen[cs]e|copying|notice)/i);
  if (files.length > 0) return files.join('\n\n');
  const [readme = ''] = textsOf(/^readme/i);
  const section = /^#+ licen[cs]e\s+(.*copyright.*)/ims.exec(readme)?.[1];
  if (section === undefined) throw new Error(`${folder} is bundled, but has no licence to copy`);
  return section;
}
