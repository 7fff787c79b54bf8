// What this tab sees of one dead queue, and when it reads the queue again. No other tab shares it.

import { get, post, Refusal } from './api.js';
import { byId } from './dom.js';
import { secondsSince } from './format.js';

/**
 * @import {Group, Lane, Letter, Overview, Task} from './api.js'
 * @typedef {{letter: Letter, fate: string, edit: ?{problem: ?string}}} Open
 * @typedef {Task & {verb: string, named: number, open: ?Open}} Action
 * @typedef {{queue: string, search: string, reading: ?Task, shown: ?Task, action: ?Action,
 *   groups: Group[], group: string, letters: Letter[], lettersOf: string, open: ?Open}} View
 */

/** A queue up to this long is read again unasked; a longer one costs the broker too much. */
const SHORT_QUEUE = 2000;
/** In seconds. */
const BETWEEN_READINGS = 2;

export const searchBox = /** @type {HTMLInputElement} */ (byId('search'));

/** @type {Lane[]} */
export let lanes = [];
/** @type {View} */
export let view;
choose('');

/** @param {string} queue */
export function choose(queue) {
  if (view) stopReading();
  searchBox.value = '';
  view = { queue, search: '', reading: null, shown: null, action: null, groups: [], group: '', letters: [], lettersOf: '', open: null };
}

/** @param {?Task} task @returns {boolean} */
export function isRunning(task) {
  return task !== null && task.ended === null;
}

/** @returns {boolean} */
export function isBusy() {
  return isRunning(view.reading) || isRunning(view.action);
}

/** @returns {?number} */
export function depth() {
  return lanes.find((lane) => lane.queue === view.queue)?.dead?.depth ?? null;
}

/** Whether a change of depth is read unasked. @param {Task} reading @param {number} now */
export function keepsUp(reading, now) {
  return now === 0 || (now <= SHORT_QUEUE && !reading.error && !reading.stopped);
}

/** @returns {boolean} */
function needsReading() {
  const [{ reading, action }, now] = [view, depth()];
  // A question that is being asked is about the list as it stands.
  if (isBusy() || now === null || document.hidden || document.querySelector('dialog[open]')) return false;
  if (!reading?.ended || (action?.ended && action.ended > reading.ended)) return true;
  return secondsSince(reading.ended) > BETWEEN_READINGS && now !== reading.progress.total && keepsUp(reading, now);
}

function stopReading() {
  if (isRunning(view.reading)) post('stop', { queue: view.queue, id: view.reading?.id }).catch(() => {});
}

/** Null if the service has forgotten it. @param {string} queue @param {?{id: string}} task @returns {Promise<?Task>} */
async function refreshed(queue, task) {
  return task && get('task', { queue, id: task.id }).catch((error) => {
    if (error instanceof Refusal && error.status === 410) return null;
    throw error;
  });
}

export async function read() {
  const [v, { queue, search }] = [view, view];
  stopReading();
  v.reading = await refreshed(queue, { id: await post('read', { queue, search }) });
}

/**
 * Acts on letters of the list that is shown.
 * @param {string} verb @param {number} named @param {object} which @param {?Open} open
 */
export async function act(verb, named, which, open) {
  const [v, { queue, shown }] = [view, view];
  stopReading();
  v.reading = shown;
  const id = await post('act', { queue, reading: shown?.id, discard: verb === 'discarded', ...which });
  v.action = { .../** @type {Task} */ (await refreshed(queue, { id })), verb, named, open };
}

/** Groups keep their places, and the one that is open stays even when it is empty. @param {View} v */
function arrangeGroups(v) {
  const now = new Map(v.shown?.groups.map((group) => [group.group, group]));
  const kept = v.groups.flatMap((old) => now.get(old.group) ?? (old.group === v.group && v.open ? { ...old, count: 0 } : []));
  v.groups = [...kept, ...[...now.values()].filter(({ group }) => !kept.some((old) => old.group === group))];
}

/** @param {View} v */
async function syncLetters(v) {
  const { queue, shown, group, open } = v;
  const wanted = `${shown?.id} ${shown?.ended} ${group} ${v.groups.find((each) => each.group === group)?.count}`;
  if (!shown || !group || v.lettersOf === wanted) return;
  const { letters, has_open } = await get('letters', { queue, id: shown.id, group, ...(open && { letter: open.letter.key }) });
  if (v.group !== group) return;
  Object.assign(v, { letters, lettersOf: wanted });
  const isWhole = shown.ended && !shown.stopped && !shown.error && !shown.search;
  if (open && isWhole && !has_open) open.fate ||= 'gone';
  if (open?.fate === 'gone' && has_open) open.fate = '';
  if (!v.open && letters.length > 0) v.open = { letter: letters[0], fate: '', edit: null };
}

/** Asks the service for all that is needed to draw. @param {Overview} overview */
export async function syncDead(overview) {
  lanes = overview.lanes.filter((lane) => lane.dead);
  if (lanes.length === 0) return;
  if (!lanes.some((lane) => lane.queue === view.queue)) {
    choose((lanes.find((lane) => lane.dead?.depth) ?? lanes[0]).queue);
  }
  // Another queue may be chosen, or another task begun, while this waits.
  const [v, { queue, reading, shown, action }] = [view, view];
  const [latest, still, acted] = await Promise.all(
    [reading, shown?.id === reading?.id ? null : shown, isRunning(action) ? action : null].map((task) => refreshed(queue, task)));
  if (v.reading === reading) v.reading = latest;
  if (v.action === action && action && isRunning(action)) v.action = acted && { ...action, ...acted };
  if (v.action?.ended && v.action.open && v.action.progress.done > 0) Object.assign(v.action.open, { fate: v.action.verb, edit: null });
  // A short reading replaces the last only once it is whole, so that the list does not flicker.
  const isLong = (v.reading?.progress.total ?? 0) > SHORT_QUEUE;
  const isAsking = document.querySelector('dialog[open]') !== null;
  const last = v.shown !== shown ? v.shown : shown?.id === reading?.id ? latest : still;
  v.shown = last && (isAsking || (isRunning(v.reading) && !isLong && last.ended)) ? last : v.reading;
  if (v.shown) arrangeGroups(v);
  await syncLetters(v);
  if (v === view && needsReading()) await read();
}
