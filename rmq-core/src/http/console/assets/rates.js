// Turns the listeners' totals into rates over the last minute, and draws the tiles at the top.

import { byId, h, patch, svg } from './dom.js';
import { number, rate } from './format.js';

/**
 * @import {Lane, Overview} from './api.js'
 * @typedef {{at: number, lanes: Lane[]}} Moment
 * @typedef {(lane: Lane) => number} Measure
 */

const KEPT = 60;
/** A rate is the mean over this many steps. */
const WINDOW = 4;

/** @type {Moment[]} */
let moments = [];

/** @type {Measure} */
export const handled = (lane) => lane.listener?.handled ?? 0;
/** @type {Measure} */
export const failed = (lane) => lane.listener?.failed ?? 0;
/** @type {Measure} */
export const dead = (lane) => lane.dead?.depth ?? 0;
/** @type {Measure} */
const queued = (lane) => (lane.listener ? (lane.depth ?? 0) : 0);
/** @type {Measure} */
const waiting = (lane) => lane.waits.reduce((all, wait) => all + (wait.depth ?? 0), 0);

/** @param {Lane[]} lanes @param {Measure} measure @returns {number} */
export function sum(lanes, measure) {
  return lanes.reduce((all, lane) => all + measure(lane), 0);
}

/** @param {Overview} overview */
export function record({ now, lanes }) {
  const [at, last] = [Date.parse(now), moments.at(-1)];
  const restarted = last && (at < last.at || sum(lanes, handled) < sum(last.lanes, handled));
  if (restarted) moments = [];
  else if (last && at - last.at < 900) return;
  moments = [...moments.slice(1 - KEPT), { at, lanes }];
}

/** @param {Measure} measure @param {number} index @returns {number} */
function rateAt(measure, index) {
  const [from, to] = [moments[Math.max(0, index - WINDOW)], moments[index]];
  const gain = sum(to.lanes, measure) - sum(from.lanes, measure);
  return gain > 0 ? (1000 * gain) / (to.at - from.at) : 0;
}

/** @param {string} id @param {Measure} measure @returns {number} */
export function rateOf(id, measure) {
  return rateAt((lane) => (lane.listener?.id === id ? measure(lane) : 0), moments.length - 1);
}

/** @param {number[]} values */
function sparkline(values) {
  const top = Math.max(1, ...values);
  const points = values.length > 1 ? values : [values[0] ?? 0, values[0] ?? 0];
  const step = 100 / (points.length - 1);
  const line = points.map((v, i) => `${(i * step).toFixed(1)},${(38 - (32 * v) / top).toFixed(1)}`);
  return svg('svg', { viewBox: '0 0 100 40', preserveAspectRatio: 'none', 'aria-hidden': 'true' },
    svg('polygon', { points: `0,40 ${line.join(' ')} 100,40` }),
    svg('polyline', { points: line.join(' ') }));
}

/**
 * @param {string} title @param {string} tone @param {string} value @param {string} detail
 * @param {number[]} history
 */
function tile(title, tone, value, detail, history) {
  return h('div', { class: `tile card ${history.some(Boolean) ? tone : 'idle'}` },
    h('h2', {}, title),
    h('p', {}, h('strong', {}, value), ' ', h('span', { class: 'dim' }, detail)),
    sparkline(history));
}

/** @param {Overview} overview */
export function drawTiles({ lanes }) {
  /** @param {string} title @param {string} tone @param {Measure} measure */
  const flow = (title, tone, measure) => {
    const rates = moments.map((_, index) => rateAt(measure, index)).slice(1);
    const detail = `${number(sum(lanes, measure))} in all`;
    return tile(title, tone, `${rate(rates.at(-1) ?? 0)}/s`, detail, rates);
  };
  const known = lanes.length === 0 || lanes.some((lane) => lane.depth !== null);
  /** @param {string} title @param {string} tone @param {Measure} measure @param {string} detail */
  const level = (title, tone, measure, detail) => {
    const history = moments.map((moment) => sum(moment.lanes, measure));
    return tile(title, tone, number(known ? sum(lanes, measure) : null), known ? detail : '', history);
  };
  patch(byId('tiles'),
    flow('Handled', 'good', handled),
    flow('Failed attempts', 'warn', failed),
    level('Backlog', 'info', (lane) => queued(lane) + waiting(lane),
      `${number(sum(lanes, waiting))} to retry`),
    level('Dead letters', 'bad', dead, 'parked'));
}
