// Polls the service, draws what it says, and turns clicks into actions.

import { get, hasToken, post, Refusal, setToken } from './api.js';
import { deadActions, drawDead, isBusy, syncDead } from './dead.js';
import { byId, h, patch, pill, visible } from './dom.js';
import { drawFlow } from './flow.js';
import { number, setClock } from './format.js';
import { drawJobs } from './jobs.js';
import { drawKeys, park } from './keys.js';
import { drawOutbox } from './outbox.js';
import { dead, drawTiles, record, sum } from './rates.js';

/** @import {Overview} from './api.js' */

/** In milliseconds, between polls. */
const PAUSE = { busy: 200, idle: 1000, hidden: 5000 };
const THEMES = ['auto', 'light', 'dark'];

const main = /** @type {HTMLElement} */ (document.querySelector('main'));
const tokenBox = /** @type {HTMLInputElement} */ (byId('token'));

/** @type {?Overview} */
let overview = null;
/** Why the last poll failed, and why the last click did. */
const trouble = { poll: '', action: '' };
/** Ends the pause between polls, or skips the next one. */
let wake = () => {};

/** @param {unknown} error @returns {string} */
function explain(error) {
  return error instanceof Refusal ? error.message : 'The service does not answer.';
}

function draw() {
  const problems = trouble.poll ? [] : (overview?.problems ?? []);
  const [tone, word] = problems.length ? ['warn', 'Not ready'] : ['good', 'Ready'];
  const stale = overview ? ' This is what it last said.' : '';
  patch(byId('health'), trouble.poll ? pill('bad', 'No answer') : overview && pill(tone, word));
  patch(byId('alerts'),
    trouble.poll && h('p', { class: 'notice bad' }, trouble.poll + stale),
    trouble.action && h('p', { class: 'notice bad' }, trouble.action),
    problems.length > 0 && h('p', { class: 'notice warn' }, `Not ready: ${problems.join('; ')}.`));
  main.hidden = !overview;
  main.classList.toggle('stale', trouble.poll !== '');
  if (!overview) return;
  const parked = sum(overview.lanes, dead);
  document.title = `${parked ? `(${number(parked)}) ` : ''}${visible(overview.name)} · rmq`;
  patch(byId('name'), overview.name);
  drawTiles(overview);
  drawFlow(overview);
  drawKeys(overview);
  drawOutbox(overview);
  drawDead();
  drawJobs(overview);
}

async function poll() {
  try {
    const latest = /** @type {Overview} */ (await get('overview'));
    setClock(latest.now);
    record(latest);
    overview = latest;
    trouble.poll = '';
    byId('login').hidden = true;
    await syncDead(latest);
  } catch (error) {
    const isLocked = error instanceof Refusal && error.status === 401;
    trouble.poll = isLocked ? '' : explain(error);
    if (isLocked) askForToken();
  }
  draw();
}

function askForToken() {
  overview = null;
  byId('wrong-token').hidden = !hasToken();
  byId('login').hidden = false;
  tokenBox.focus();
}

async function pollForEver() {
  for (;;) {
    const woken = new Promise((resolve) => (wake = () => resolve(null)));
    await poll();
    const pause = document.hidden ? PAUSE.hidden : isBusy() ? PAUSE.busy : PAUSE.idle;
    const rested = new Promise((resolve) => byId('login').hidden && setTimeout(resolve, pause));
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
  park,
  pause: (id) => post('listener', { id, run: false }),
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
    trouble.action = explain(error);
  }
  draw();
  wake();
}

document.addEventListener('click', ({ target }) => {
  const source = target instanceof Element && target.closest('button[data-action]');
  if (source instanceof HTMLElement) act(source.dataset.action ?? '', source.dataset.value);
});
document.addEventListener('submit', (event) => {
  event.preventDefault();
  act(event.target === byId('login') ? 'login' : 'read');
});
byId('search').addEventListener('input', ({ target }) => {
  if (target instanceof HTMLInputElement && target.value === '') act('read');
});
document.addEventListener('visibilitychange', () => wake());
addEventListener('resize', draw);

setTheme(localStorage.getItem('rmq-theme') ?? 'auto');
pollForEver();
