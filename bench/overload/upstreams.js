// Models of a backend, for the simulation. Each takes requests with some `work` in milliseconds, and
// calls `answer(request, isOverloaded)` when one is done.

/** Workers that each take one request at a time, in `servers` equal groups with a queue apiece. */
export function workerPool({ clock, random, answer, workers, servers = 1, rejectsWhenBusy }) {
  const groups = Array.from({ length: servers }, () => ({ busy: 0, queue: [], head: 0 }));
  const pool = { workers, take, resize };

  function fill(group) {
    while (group.busy < pool.workers / servers && group.head < group.queue.length) {
      const request = group.queue[group.head];
      group.queue[group.head++] = undefined;
      group.busy++;
      clock.after(request.work, () => {
        group.busy--;
        answer(request, false);
        fill(group);
      });
    }
  }
  function take(request) {
    const group = groups[Math.floor(random() * servers)];
    if (rejectsWhenBusy && group.busy >= pool.workers / servers) return answer(request, true);
    group.queue.push(request);
    fill(group);
  }
  function resize(count) {
    pool.workers = count;
    groups.forEach(fill);
  }
  return pool;
}

/** Cores that all requests share. With `contention`, each request past them also wastes some of the whole. */
export function sharedCores({ clock, answer, workers, contention = 0 }) {
  const cores = { workers, take, resize };
  /** By when each will be done, in work that any one request has received. The soonest is last. */
  const running = [];
  let [progress, progressAt, version] = [0, 0, 0];

  function speed() {
    const crowding = Math.max(1, running.length / cores.workers);
    return 1 / crowding / (1 + contention * (crowding - 1));
  }
  function change(step) {
    progress += (clock.now - progressAt) * speed();
    progressAt = clock.now;
    step();
    const mine = ++version;
    if (running.length === 0) return;
    clock.after(Math.max(0, running.at(-1).doneAt - progress) / speed(), () => {
      if (mine === version) change(() => answer(running.pop().request, false));
    });
  }
  function take(request) {
    change(() => {
      const doneAt = progress + request.work;
      running.splice(running.findLastIndex((each) => each.doneAt > doneAt) + 1, 0, {
        doneAt,
        request,
      });
    });
  }
  function resize(count) {
    change(() => {
      cores.workers = count;
    });
  }
  return cores;
}
