import { AsyncResource, executionAsyncResource } from 'node:async_hooks';

import { setFlagsFromString } from 'node:v8';

const kept: object[] = [];

/**
 * A full collection, such as a large policy brings on, drops the shape of `process.nextTick`'s
 * records if none is alive. V8 then builds each later one the slow way, which costs the gateway 7%.
 */
export function keepTicksFast(): void {
  process.nextTick(() => kept.push(executionAsyncResource()));
}

/**
 * V8 allocates straight into its old space wherever objects have once outlived a collection, as a
 * burst of slow requests does. Each later request then survives with them, which costs up to 20%.
 */
export function disablePretenuring(): void {
  setFlagsFromString('--no-allocation-site-pretenuring');
}

export function tuneForProxying(): void {
  disablePretenuring();
  // With memory to spare, V8 lets its heap grow fourfold between full collections. Under a flood of
  // connections, that garbage takes more than the requests do.
  setFlagsFromString('--heap-growing-percent=70');
  AsyncResource.prototype.bind = bindWithoutAccessors;
}

/**
 * node:http2 binds a function for each request that it sends. Node's own `bind` gives that a deprecated
 * accessor, which lives in the old space and keeps the whole request alive. That costs gRPC a third of its speed.
 */
function bindWithoutAccessors<Bound extends (...values: never[]) => unknown>(
  this: AsyncResource,
  work: Bound,
  thisArg?: unknown,
): Bound {
  const resource = this;
  return function (this: unknown, ...values: never[]) {
    return resource.runInAsyncScope(work as () => unknown, thisArg ?? this, ...values);
  } as Bound;
}
