// Bundles src/admin/dashboard into dist/admin/dashboard. `npm run lint` checks its types.
import { readFileSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';

const [SOURCE, TARGET] = ['src/admin/dashboard', 'dist/admin/dashboard'];

const { metafile } = await build({
  entryPoints: ['main.tsx', 'main.css', 'index.html', 'icon.svg'].map(
    (name) => `${SOURCE}/${name}`,
  ),
  outdir: TARGET,
  loader: { '.html': 'copy', '.svg': 'copy' },
  bundle: true,
  minify: true,
  format: 'esm',
  target: 'es2023',
  metafile: true,
});

// Minifying drops the licences of what is bundled, which must go with every copy.
for (const [file, { inputs }] of Object.entries(metafile.outputs)) {
  const packages = Object.keys(inputs).flatMap(
    (path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? [],
  );
  const notices = [...new Set(packages)].map((folder) => {
    const licence = readFileSync(`${folder}/LICENSE`, 'utf8').trim();
    return `/*! ${folder.split('node_modules/').at(-1)}\n\n${licence}\n*/\n`;
  });
  writeFileSync(file, notices.join('') + readFileSync(file, 'utf8'));
}
