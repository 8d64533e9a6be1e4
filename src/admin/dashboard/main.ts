// Wires the panels to the admin API.
import { type ApiError, api } from './api.ts';
import type { Status, Top, TopEntry } from './api-types.ts';
import { byId, setText } from './dom.ts';
import { History } from './history.ts';
import { LimitsPanel } from './limits-panel.ts';
import { LookupPanel } from './lookup-panel.ts';
import { Masthead } from './masthead.ts';
import { Poller } from './poller.ts';
import { StorePanel } from './store-panel.ts';
import { TokenPrompt } from './token-prompt.ts';
import { TopPanel } from './top-panel.ts';
import { TrafficPanel } from './traffic-panel.ts';

const TOP_COUNT = 8;

let status: Status | undefined;
let chosenLimit: string | undefined;
let isPaused = false;

const history = new History();
const masthead = new Masthead();
const tokenPrompt = new TokenPrompt(() => statusPoller.start());
const traffic = new TrafficPanel(() => choose(undefined));
const store = new StorePanel();
const limits = new LimitsPanel((name) => choose(name === chosenLimit ? undefined : name), draw);
const lookup = new LookupPanel();
const lookUp = (entry: TopEntry): void => void lookup.open(entry);
const mostRefused = new TopPanel(
  byId('most-refused'),
  { unit: 'Refusals', none: 'Nobody has been refused.' },
  lookUp,
);
const heaviest = new TopPanel(
  byId('heaviest'),
  { unit: 'Tokens spent', none: 'Nobody has spent anything.' },
  lookUp,
);

const statusPoller = new Poller<Status>({
  ask: api.status,
  onAnswer(answer) {
    const wasClosed = byId('panels').hidden;
    status = answer;
    history.add(answer);
    tokenPrompt.hide();
    masthead.showLive(answer);
    showPanels(true);
    if (chosenLimit && !answer.limits.some(({ name }) => name === chosenLimit)) choose(undefined);
    else draw();
    if (wasClosed) topPoller.start();
  },
  onFailure(error) {
    const { status: code, message } = error as ApiError;
    history.markBreak();
    if (code === 401) lock();
    else if (code === 403) masthead.showForbidden(message);
    else masthead.showLost(message);
  },
});

const topPoller = new Poller<Top>({
  ask: () => api.top(TOP_COUNT, chosenLimit),
  onAnswer(top) {
    mostRefused.update(top.refused, top.windowSeconds, chosenLimit);
    heaviest.update(top.heaviest, top.windowSeconds, chosenLimit);
    if (isPaused) topPoller.stop();
  },
  onFailure(error) {
    for (const panel of [mostRefused, heaviest]) panel.showFailure((error as ApiError).message);
  },
});

function draw(): void {
  if (!status) return;
  const chosen = status.limits.find(({ name }) => name === chosenLimit);
  traffic.update(status, history, chosen);
  store.update(status.store, history);
  limits.update(status, history, chosen);
  lookup.update(status);
}

function choose(limit: string | undefined): void {
  chosenLimit = limit;
  draw();
  topPoller.start();
}

function showPanels(isShown: boolean): void {
  byId('panels').hidden = !isShown;
  byId('pause').hidden = !isShown;
}

function lock(): void {
  statusPoller.stop();
  topPoller.stop();
  showPanels(false);
  masthead.showLocked();
  tokenPrompt.show();
}

function togglePause(): void {
  isPaused = !isPaused;
  setText(byId('pause'), isPaused ? 'Resume' : 'Pause');
  for (const poller of [statusPoller, topPoller]) {
    if (isPaused) poller.stop();
    else poller.start();
  }
  if (!isPaused) return;
  history.markBreak();
  masthead.showPaused();
}

byId('pause').addEventListener('click', togglePause);
statusPoller.start();
