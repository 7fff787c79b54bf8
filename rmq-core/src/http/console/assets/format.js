// Numbers and times as people read them. Times are by the service's clock, not the browser's.

import { h } from './dom.js';

let skew = 0;

/** @param {string} serviceNow */
export function setClock(serviceNow) {
  skew = Date.parse(serviceNow) - Date.now();
}

/** @param {string} time @returns {number} */
export function secondsSince(time) {
  return (Date.now() + skew - Date.parse(time)) / 1000;
}

/** @param {?number} value @returns {string} */
export function number(value) {
  return value === null ? '–' : value.toLocaleString('en');
}

/** @param {number} count @param {string} noun @returns {string} */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/** @param {number} perSecond @returns {string} */
export function rate(perSecond) {
  return perSecond > 0 && perSecond < 10 ? perSecond.toFixed(1) : number(Math.round(perSecond));
}

/** @param {number} seconds @returns {string} */
function span(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86400)} days`;
}

/** @param {?string} time @returns {Element | string} */
export function when(time) {
  if (!time) return '–';
  const since = secondsSince(time);
  const past = since < 1 ? 'just now' : `${span(since)} ago`;
  const text = since >= 0 ? past : `in ${span(Math.max(1, -since))}`;
  return h('time', { datetime: time, title: new Date(time).toLocaleString() }, text);
}
