// The table of scheduled jobs, with each one's last and next run.

import { byId, h, patch, pill } from './dom.js';
import { counted, secondsSince, when } from './format.js';

/** @import {Job, Overview} from './api.js' */

/** @param {Job} job */
function outcome(job) {
  if (!job.last) return [h('span', { class: 'dim' }, 'not run yet')];
  const isFailing = job.failed_at === job.last;
  const earlier = [`${counted(job.failures, 'run')} failed`, ...(isFailing ? [] : [', the last ', when(job.failed_at)])];
  return [
    isFailing ? pill('bad', 'failed') : pill('good', 'ok'), ' ',
    job.error !== null && h('span', {}, h('span', { class: 'dim' }, ...earlier, ': '), h('code', {}, job.error)),
  ];
}

/** @param {Job} job */
function next(job) {
  if (job.stuck) return pill('warn', 'stuck');
  if (job.running) return pill('info', 'running');
  if (job.next && secondsSince(job.next) >= 0) return 'due now';
  return job.singleton && !job.next ? 'when this replica is chosen' : when(job.next);
}

/** @param {Job} job */
function row(job) {
  return h('tr', {},
    h('th', { scope: 'row' }, job.id),
    h('td', { class: 'dim' }, job.schedule, job.singleton && ', on one replica'),
    h('td', { 'data-label': 'Last run' }, when(job.last)),
    h('td', { 'data-label': 'Next run' }, next(job)),
    h('td', {}, ...outcome(job)));
}

/** @param {Overview} overview */
export function drawJobs({ jobs }) {
  const headings = ['Job', 'Schedule', 'Last run', 'Next run', 'Last outcome'];
  byId('job-card').hidden = jobs.length === 0;
  patch(byId('jobs'), h('table', {},
    h('thead', {}, h('tr', {}, ...headings.map((text) => h('th', { scope: 'col' }, text)))),
    h('tbody', {}, ...jobs.map(row))));
}
