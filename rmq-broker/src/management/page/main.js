// The frame of the page: login, the virtual host, tabs and totals, and keeping them up to date.

import { LoginRefused, forgetLogin, hasLogin, logIn } from './api.js';
import * as connections from './connections.js';
import './definitions.js';
import { $, el, pill, show, trend } from './dom.js';
import * as exchanges from './exchanges.js';
import { actions, offer, onSubmit } from './forms.js';
import './messages.js';
import * as queues from './queues.js';
import * as routing from './routing.js';
import { chooseVhost, load, place, store } from './store.js';

const REFRESH_MS = 1000;
const THEME = 'rmq-broker-theme';

/** @type {Record<string, {render?: () => unknown}>} */
const SECTIONS = { queues, exchanges, routing, connections, definitions: {} };

const main = /** @type {HTMLElement} */ (document.querySelector('main'));

/** @returns {void} */
function render() {
  const isIn = hasLogin();
  $('login').hidden = isIn;
  main.hidden = $('logout').hidden = !isIn || store.vhosts.length === 0;
  $('vhost').hidden = main.hidden || store.vhosts.length < 2;
  if (main.hidden) return;
  offer($('vhost'), store.vhosts.map(({ name }) => [name, name]), store.vhost);
  show($('tiles'), ...Object.entries(store.totals).map(([title, value]) =>
    el('div', { class: 'card tile' },
      el('h2', {}, title), el('strong', {}, value.toLocaleString()), trend(store.history.get(`total ${title}`) ?? []))));
  const current = Object.hasOwn(SECTIONS, place().section) ? place().section : 'queues';
  show($('tabs'), ...Object.keys(SECTIONS).map((name) =>
    el('a', { href: `#${name}`, 'aria-current': name === current && 'page' }, name[0].toUpperCase() + name.slice(1))));
  for (const name of Object.keys(SECTIONS)) $(name).hidden = name !== current;
  SECTIONS[current].render?.();
}

/** @returns {Promise<void>} */
async function refresh() {
  const failure = hasLogin() ? await load().catch((error) => error) : null;
  if (failure instanceof LoginRefused) forgetLogin();
  main.classList.toggle('stale', Boolean(failure));
  show($('status'), hasLogin() && (failure ? pill('bad', failure.message) : pill('good', 'live')));
  render();
}

/** @returns {Promise<void>} */
async function keepFresh() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(keepFresh, REFRESH_MS);
  }
}

onSubmit('login', async ({ user, password }) => {
  await logIn(user.value, password.value);
  $('login').reset();
});

actions.go = (hash) => (location.hash = hash);

actions.logout = () => {
  forgetLogin();
  location.reload();
};

actions.theme = () => {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  dataset.theme = isDark ? 'light' : 'dark';
  localStorage.setItem(THEME, dataset.theme);
};

$('vhost').addEventListener('change', () => {
  chooseVhost($('vhost').value);
  location.hash = place().section;
  render();
  refresh();
});
addEventListener('brokerchange', refresh);
$('queue-filter').addEventListener('input', refresh);
addEventListener('hashchange', async () => {
  render();
  await refresh();
  main.querySelector('.split:not([hidden]) > .panel:not([hidden]) h2')?.scrollIntoView({ block: 'nearest' });
});

document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? '';
keepFresh();
