import type { Status } from './api-types.ts';
import { byId, setState, setText, type Tone } from './dom.ts';
import { counted, duration, timeOfDay } from './format.ts';

/** Says which node this is, and whether the figures are live. */
export class Masthead {
  #lastHeard: number | undefined;

  showLive({ node, now }: Status): void {
    this.#lastHeard = now;
    const workers = node.workers > 1 ? [counted(node.workers, 'worker')] : [];
    const uptime = `up ${duration(now - node.startedAt)}`;
    setText(byId('node'), [node.name, ...workers, uptime].join(' · '));
    document.title = `${node.name} · Weirgate`;
    this.#show('Live', 'good');
  }

  showPaused(): void {
    this.#show('Paused', 'warn');
  }

  showLocked(): void {
    this.#show('Locked', 'plain');
  }

  showForbidden(reason: string): void {
    this.#show('No access', 'bad', reason);
  }

  showLost(reason: string): void {
    const age = this.#lastHeard ? ` The figures are from ${timeOfDay(this.#lastHeard)}.` : '';
    this.#show('Disconnected', 'bad', `${reason} Trying again.${age}`);
  }

  #show(state: string, tone: Tone, problem = ''): void {
    setState(byId('connection'), state, tone);
    setText(byId('connection-banner'), problem);
    byId('panels').classList.toggle('stale', problem !== '');
  }
}
