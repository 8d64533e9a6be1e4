// Builds src/admin/dashboard into dist/admin/dashboard.
import { execFileSync } from 'node:child_process';
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';

function buildDashboard() {
  const [source, target] = ['src/admin/dashboard', 'dist/admin/dashboard'];
  execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', '-p', source]);
  for (const name of readdirSync(source).filter((name) => /\.(html|css|svg)$/.test(name))) {
    copyFileSync(`${source}/${name}`, `${target}/${name}`);
  }
  // uPlot's minified files leave out its licence, which must go with every copy.
  const uplot = (file) => readFileSync(`node_modules/uplot/${file}`, 'utf8');
  const banner = `/*! uPlot\n\n${uplot('LICENSE').trim()}\n*/\n`;
  writeFileSync(`${target}/uplot.js`, banner + uplot('dist/uPlot.iife.min.js'));
  writeFileSync(`${target}/uplot.css`, banner + uplot('dist/uPlot.min.css'));
}

buildDashboard();
