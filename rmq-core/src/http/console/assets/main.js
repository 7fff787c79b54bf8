// Polls the service, draws what it says, and turns clicks into actions.

import { BROKER, download, hasToken, overviewOf, post, Refusal, setToken } from './api.js';
import { allAreReady, drawBrokers, syncBrokers } from './brokers.js';
import { syncContract } from './contract.js';
import { deadActions, drawDead } from './dead.js';
import { byId, h, patch, pill, visible } from './dom.js';
import { checkSoon } from './editor.js';
import { drawFlow, pause } from './flow.js';
import { number, setClock } from './format.js';
import { drawJobs } from './jobs.js';
import { drawKeys, park } from './keys.js';
import { drawOutbox } from './outbox.js';
import { dead, drawTiles, record, sum } from './rates.js';
import { isBusy, syncDead } from './view.js';

/** @import {Overview} from './api.js' */

/** In milliseconds, between polls. */
const PAUSE = { busy: 200, idle: 1000, hidden: 5000 };
const ERROR_SHOWN_FOR = 15_000;
const THEMES = ['auto', 'light', 'dark'];

const main = /** @type {HTMLElement} */ (document.querySelector('main'));
const tokenBox = /** @type {HTMLInputElement} */ (byId('token'));

/** @type {?Overview} */
let overview = null;
/** Why the last poll failed, and why the last click did. */
const trouble = { poll: '', action: '', actionUntil: 0 };
/** Ends the pause between polls, or skips the next one. */
let wake = () => {};

/** @param {unknown} error @returns {string} */
function explain(error) {
  return error instanceof Refusal ? error.message : 'The service does not answer.';
}

function draw() {
  const problems = trouble.poll ? [] : (overview?.problems ?? []);
  const [tone, word] = problems.length || !allAreReady() ? ['warn', 'Not ready'] : ['good', 'Ready'];
  const stale = overview ? ' This is what it last said.' : '';
  patch(byId('health'), trouble.poll ? pill('bad', 'No answer') : overview && pill(tone, word));
  patch(byId('alerts'),
    trouble.poll && h('p', { class: 'notice bad' }, trouble.poll + stale),
    trouble.action && trouble.action !== trouble.poll && h('p', { class: 'notice bad' }, trouble.action),
    problems.length > 0 && h('p', { class: 'notice warn' }, `Not ready: ${problems.join('; ')}.`));
  main.hidden = !overview;
  main.classList.toggle('stale', trouble.poll !== '');
  if (!overview) return;
  const parked = sum(overview.lanes, dead);
  document.title = `${parked ? `(${number(parked)}) ` : ''}${visible(overview.name)} · rmq`;
  patch(byId('name'), overview.name);
  drawBrokers();
  drawTiles(overview);
  drawFlow(overview);
  drawKeys(overview);
  drawOutbox(overview);
  drawDead();
  drawJobs(overview);
}

async function poll() {
  try {
    const latest = await overviewOf(BROKER);
    setClock(latest.now);
    record(latest);
    // What a click met during an outage is over with it.
    const hasRecovered = trouble.poll || (overview?.problems.length && !latest.problems.length);
    if (hasRecovered || Date.now() > trouble.actionUntil) trouble.action = '';
    const mayBeNew = !overview || trouble.poll !== '';
    overview = latest;
    trouble.poll = '';
    byId('login').hidden = true;
    await Promise.all([syncDead(latest), syncBrokers(latest), mayBeNew && syncContract()]);
  } catch (error) {
    const isLocked = error instanceof Refusal && error.status === 401;
    trouble.poll = isLocked ? '' : explain(error);
    byId('wrong-token').hidden = !(isLocked && hasToken());
    if (isLocked) askForToken();
  }
  draw();
}

function askForToken() {
  overview = null;
  if (!byId('login').hidden) return;
  byId('login').hidden = false;
  tokenBox.focus();
}

async function pollForEver() {
  for (;;) {
    const woken = new Promise((resolve) => (wake = () => resolve(null)));
    await poll();
    const rest = document.hidden ? PAUSE.hidden : isBusy() ? PAUSE.busy : PAUSE.idle;
    const rested = new Promise((resolve) => setTimeout(resolve, rest));
    await Promise.race([woken, rested]);
  }
}

/** @param {string} theme */
function setTheme(theme) {
  localStorage.setItem('rmq-theme', theme);
  document.documentElement.dataset.theme = theme;
  byId('theme').textContent = `Theme: ${theme}`;
}

/** @type {Record<string, (value: string) => unknown>} */
const actions = {
  ...deadActions,
  download,
  park,
  pause,
  resume: (id) => post('listener', { id, run: true }),
  theme() {
    const index = THEMES.indexOf(document.documentElement.dataset.theme ?? '');
    setTheme(THEMES[(index + 1) % THEMES.length]);
  },
  login() {
    setToken(tokenBox.value);
    tokenBox.value = '';
  },
};

/** @param {string} action @param {string} [value] */
async function act(action, value = '') {
  trouble.action = '';
  try {
    await actions[action](value);
  } catch (error) {
    Object.assign(trouble, { action: explain(error), actionUntil: Date.now() + ERROR_SHOWN_FOR });
  }
  draw();
  wake();
}

document.addEventListener('click', ({ target, detail: clicks }) => {
  const source = target instanceof Element && target.closest('button[data-action]');
  // The second half of a double click may land on what the first half brought up.
  if (source instanceof HTMLElement && clicks < 2) act(source.dataset.action ?? '', source.dataset.value);
});
document.addEventListener('submit', (event) => {
  event.preventDefault();
  act(event.target === byId('login') ? 'login' : 'read');
});
byId('search').addEventListener('input', ({ target }) => {
  if (target instanceof HTMLInputElement && target.value === '') act('read');
});
byId('groups').addEventListener('input', () => checkSoon(draw));
document.addEventListener('visibilitychange', () => wake());
addEventListener('resize', draw);

setTheme(localStorage.getItem('rmq-theme') ?? 'auto');
pollForEver();
