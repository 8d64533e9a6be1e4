// Where in a program a limiter was made. That tells a module which has been reloaded from a second
// limiter with the same name, and shows a middleware that is made afresh for each request.

const MAX_FRAMES = 30;
const VITE = /[\\/]vite[\\/]dist[\\/]/;
/** Vite also serves requests. Only these parts of it run modules, the second before version 6. */
const VITE_RUNNER = /module-runner|instantiateModule/;
const MODULE_LOADER = /^node:internal\/modules\//;
const NOT_THE_PROGRAM = /^node:|[\\/]node_modules[\\/]/;

export class Origin {
  /** True until the code that made it gives way to the event loop or to a promise. */
  isFresh = true;
  /** The program's own files on the way to the call, back to the top of a module. */
  readonly files: string;
  /** The same, with the place in each. */
  readonly places: string;
  /** Whether Vite is running a module, or one of its hooks for hot reload. */
  readonly isUnderVite: boolean;
  /** Whether a module is being loaded, which happens once even if a request caused it. */
  readonly isInModuleBody: boolean;
  private readonly sources: string;
  /** Whether its code may have been loaded afresh. Vite evaluates each module from text. */
  private readonly mayBeReloaded: boolean;

  constructor() {
    const frames = callSites();
    const names = frames.map((frame) =>
      (frame.getFileName() ?? frame.getScriptNameOrSourceURL?.() ?? '').replace(/\?.*/s, ''),
    );
    const loaderAt = names.findIndex((name, i) =>
      VITE.test(name)
        ? VITE_RUNNER.test(`${name} ${frames[i]?.getFunctionName()}`)
        : MODULE_LOADER.test(name),
    );
    const own = frames
      .map((frame, i) => ({ frame, name: names[i] as string }))
      .slice(0, loaderAt === -1 ? undefined : loaderAt)
      .filter(({ name }) => name !== '' && !NOT_THE_PROGRAM.test(name));
    this.isInModuleBody = loaderAt !== -1;
    this.mayBeReloaded = this.isInModuleBody || own.some(({ frame }) => frame.isEval());
    this.isUnderVite = VITE.test(names[loaderAt] ?? '');
    this.files = [...new Set(own.map(({ name }) => name))].join();
    this.places = own
      .map(({ name, frame }) => `${name}:${frame.getLineNumber()}:${frame.getColumnNumber()}`)
      .join();
    this.sources = [...new Set(own.map(({ frame }) => frame.getScriptHash?.()))].join();
    Promise.resolve().then(() => {
      this.isFresh = false;
    });
  }

  /** Whether its files have changed since `earlier` was made. */
  isEditOf(earlier: Origin): boolean {
    return this.sources !== earlier.sources;
  }

  /** Whether this is the code that made `earlier`, run again as it was or after an edit. */
  repeats(earlier: Origin): boolean {
    if (earlier.isFresh || this.files === '' || this.files !== earlier.files) return false;
    return this.isEditOf(earlier) || (this.mayBeReloaded && this.places === earlier.places);
  }
}

/** Empty in an engine that does not give them. */
function callSites(): NodeJS.CallSite[] {
  const { prepareStackTrace, stackTraceLimit } = Error;
  // These fail without throwing where the built-in objects are frozen.
  Reflect.set(Error, 'prepareStackTrace', (_: Error, frames: NodeJS.CallSite[]) => frames);
  Reflect.set(Error, 'stackTraceLimit', MAX_FRAMES);
  const stack: unknown = new Error().stack;
  Reflect.set(Error, 'prepareStackTrace', prepareStackTrace);
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
  return Array.isArray(stack) ? stack : [];
}
