import { readdir, readFile } from 'node:fs/promises';
import { extname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Content } from './api/call.ts';

const FOLDER = fileURLToPath(new URL('../admin/dashboard/', import.meta.url));

const TYPES: Record<string, string> = {
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.svg': 'image/svg+xml',
};

/** The dashboard's files by path. They are read once, so no request's path reaches the disk. */
export async function readStaticFiles(): Promise<ReadonlyMap<string, Content>> {
  const names = await readdir(FOLDER).catch((error: NodeJS.ErrnoException) =>
    error.code === 'ENOENT' ? [] : Promise.reject(error),
  );
  const files = new Map<string, Content>();
  for (const name of names) {
    const type = TYPES[extname(name)];
    if (type === undefined) continue;
    const content = new Content(type, await readFile(join(FOLDER, name)));
    files.set(`/${name}`, content);
    if (name === 'index.html') files.set('/', content);
  }
  return files;
}
