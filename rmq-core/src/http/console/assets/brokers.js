// A tab for each broker of an application that has several, with what needs attention there.

import { BROKER, overviewOf } from './api.js';
import { byId, h, patch, pill } from './dom.js';
import { number } from './format.js';
import { dead, sum } from './rates.js';

/** @import {Overview} from './api.js' */

/** @type {Overview[]} */
let all = [];

/** @param {Overview} overview */
export async function syncBrokers(overview) {
  all = await Promise.all(overview.brokers.map((name) => (name === BROKER ? overview : overviewOf(name))));
}

/** @returns {boolean} */
export function allAreReady() {
  return all.every(({ problems }) => problems.length === 0);
}

export function drawBrokers() {
  byId('brokers').hidden = all.length < 2;
  patch(byId('brokers'), ...all.map(({ brokers, problems, lanes }, index) => {
    const [name, parked] = [brokers[index], sum(lanes, dead)];
    return h('a', { class: 'tab', href: `?broker=${name}`, 'aria-current': name === BROKER && 'page' }, name,
      problems.length > 0 && pill('warn', 'not ready'),
      parked > 0 && pill('bad', `${number(parked)} parked`));
  }));
}
