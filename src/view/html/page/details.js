// One function: its callers, its callees and its source lines.
import {find, make} from './dom.js';
import {nameNodes, shareCell, weightText} from './format.js';
import {functionRow, nameCell} from './table.js';

const MAX_NEIGHBOURS = 50;
const CONTEXT_LINES = 3;

/**
 * @param {import('./selection.js').Counts} counts
 * @param {string} title
 * @param {(stack: number) => number} neighbourAt
 * @param {(func: number) => void} onChoose
 */
function neighbourList(counts, title, neighbourAt, onChoose) {
  const {functions} = counts.profile;
  const totals = counts.totalsBy(functions.length, neighbourAt);
  const found = [];
  for (let func = 1; func < functions.length; func++) if (totals.all[func]) found.push(func);
  found.sort((a, b) => totals.all[b] - totals.all[a]);
  const rows = found.slice(0, MAX_NEIGHBOURS).map((func) => {
    const cells = [shareCell(counts, totals.at(func)), nameCell(functions[func])];
    const row = functionRow(func, cells, onChoose);
    row.tabIndex = 0;
    row.addEventListener('keydown', (event) => event.key === 'Enter' && onChoose(func));
    return row;
  });
  const more = found.length > rows.length ? ` (${rows.length} of ${found.length})` : '';
  return make('div', title.toLowerCase(), make('h3', '', title + more),
    rows.length ? make('div', '', make('table', '', ...rows)) : make('p', 'faint', 'None'));
}

/**
 * The base name, with as many folders as tell it from the profile's other source files.
 * @param {import('./model.js').Profile} profile
 * @param {string} path
 */
function shortPath({sites, heading}, path) {
  const others = [...new Set(sites.file)].map((file) => `/${heading.texts[file]}`)
    .filter((other) => other !== `/${path}`);
  const parts = path.split('/');
  const endings = parts.map((_, count) => parts.slice(-1 - count).join('/'));
  return endings.find((ending) => !others.some((other) => other.endsWith(`/${ending}`))) || path;
}

/**
 * @param {import('./selection.js').Counts} counts
 * @param {string} path
 * @param {Map<number, import('./selection.js').Weight>} weights by line
 */
function sourceListing(counts, path, weights) {
  const {lines = {}, problem, warning} = counts.profile.heading.sources[path] || {};
  const numbers = new Set(weights.keys());
  for (const hot of weights.keys()) {
    for (let line = hot - CONTEXT_LINES; line <= hot + CONTEXT_LINES; line++) {
      if (line in lines) numbers.add(line);
    }
  }
  const rows = [...numbers].sort((a, b) => a - b).map((line, index) =>
    make('tr', index && !numbers.has(line - 1) ? 'gap' : '',
      shareCell(counts, weights.get(line) || {all: 0, part: 0, waited: 0}),
      make('td', 'number faint', String(line)), make('td', '', lines[line] || '')));
  const title = make('h3', '', shortPath(counts.profile, path));
  title.title = path;
  return make('div', '', title,
    problem ? make('p', 'faint', `No source: ${problem}`) : '',
    warning ? make('p', 'warning', `The source may not match: ${warning}`) : '',
    make('table', 'source', ...rows));
}

/**
 * @param {import('./selection.js').Counts} counts
 * @param {number} func
 */
function sourceListings(counts, func) {
  const {sites, stacks, heading} = counts.profile;
  const totals = counts.totalsBy(sites.count,
    (stack) => (stacks.func[stack] === func ? stacks.site[stack] : -1));
  /** @type {Map<string, Map<number, import('./selection.js').Weight>>} */
  const files = new Map();
  for (let site = 1; site < sites.count; site++) {
    if (!totals.all[site] || !sites.line[site]) continue;
    const path = heading.texts[sites.file[site]];
    files.set(path, (files.get(path) || new Map()).set(sites.line[site], totals.at(site)));
  }
  if (!files.size && !heading.isComparison) {
    return [make('h3', '', 'Source'), make('p', 'faint', 'No line information.')];
  }
  return [...files].map(([path, weights]) => sourceListing(counts, path, weights));
}

/**
 * @param {import('./selection.js').Counts} counts
 * @param {number} func
 * @param {(func: number) => void} onChoose
 */
export function showDetails(counts, func, onChoose) {
  const {functions, stacks} = counts.profile;
  /** @param {number} stack */
  const callerOf = (stack) => stacks.func[stacks.caller[stack]];
  const calls = make('div', '',
    neighbourList(counts, 'Callers',
      (stack) => (stacks.func[stack] === func ? callerOf(stack) : -1), onChoose),
    neighbourList(counts, 'Callees',
      (stack) => (callerOf(stack) === func ? stacks.func[stack] : -1), onChoose));
  calls.id = 'calls';
  find('#details').replaceChildren(
    make('h2', '', ...nameNodes(functions[func])),
    make('p', 'faint', `Total ${weightText(counts, counts.totalByFunction.at(func))}. ` +
      `Self ${weightText(counts, counts.ownByFunction.at(func))}.`),
    calls, ...sourceListings(counts, func));
}
