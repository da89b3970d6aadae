// The table of functions. It grows as it is scrolled.
import {find, make} from './dom.js';
import {amountText, nameNodes, shareCell} from './format.js';
import {Kind} from './model.js';
import {compareText} from './tree.js';

const ROWS_AT_ONCE = 60;

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {string} style
 * @property {(func: number) => number|string} value
 * @property {(func: number) => HTMLElement} cell
 */

/**
 * @param {import('./selection.js').Counts} counts
 * @returns {Column[]}
 */
function columnsOf(counts) {
  const {profile, ownByFunction: own, totalByFunction: total} = counts;
  const {functions, heading} = profile;
  /** @type {(title: string, value: (func: number) => number) => Column} */
  const amount = (title, value) => ({
    title,
    style: 'number',
    value,
    cell: (func) => make('td', 'number faint', value(func) ? amountText(profile, value(func)) : ''),
  });
  /** @type {(title: string, weights: import('./selection.js').Weights) => Column} */
  const share = (title, weights) => ({
    title,
    style: 'number',
    value: (func) =>
      (heading.isComparison ? Math.abs(2 * weights.part[func] - weights.all[func]) : weights.all[func]),
    cell: (func) => shareCell(counts, weights.at(func)),
  });
  const numbers = heading.isComparison ? [
    share('Self Δ', own),
    amount('Before', (func) => own.all[func] - own.part[func]),
    amount('After', (func) => own.part[func]),
    share('Total Δ', total),
  ] : [
    share('Self', own),
    amount(heading.isTime ? 'Time' : 'Events', (func) => own.all[func]),
    share('Total', total),
  ];
  return [...numbers, {
    title: 'Function',
    style: '',
    value: (func) => functions[func].name,
    cell: (func) => nameCell(functions[func]),
  }, {
    title: 'Object',
    style: 'object',
    value: (func) => functions[func].object,
    cell: (func) => make('td', 'object', functions[func].object),
  }];
}

/** @param {import('./model.js').Func} func */
export function nameCell(func) {
  const cell = make('td', '', ...nameNodes(func));
  cell.title = func.name;
  return cell;
}

/**
 * A row that chooses a function when it is clicked.
 * @param {number} func
 * @param {HTMLElement[]} cells
 * @param {(func: number) => void} onChoose
 */
export function functionRow(func, cells, onChoose) {
  const row = make('tr', '', ...cells);
  row.dataset.function = String(func);
  row.addEventListener('click', () => onChoose(func));
  return row;
}

export class FunctionTable {
  /**
   * @param {import('./selection.js').Counts} counts
   * @param {(func: number) => void} onChoose
   */
  constructor(counts, onChoose) {
    this.onChoose = onChoose;
    this.scroller = find('#functions');
    this.body = find('#functions tbody');
    this.columns = columnsOf(counts);
    this.sortedBy = 0;
    this.isDescending = true;
    this.chosen = 0;
    /** @type {number[]} */
    this.listed = [];
    this.headers = this.columns.map((column, index) => this.header(column, index));
    find('#functions thead').append(make('tr', '', ...this.headers));
    this.scroller.addEventListener('keydown', (event) => this.onKey(event));
    this.scroller.addEventListener('scroll', () => {
      const {scrollTop, clientHeight, scrollHeight} = this.scroller;
      if (scrollTop + 2 * clientHeight > scrollHeight) this.addRows();
    });
  }

  /**
   * @param {Column} column
   * @param {number} index
   */
  header({title, style}, index) {
    const button = make('button', '', title);
    button.addEventListener('click', () => {
      this.isDescending = index === this.sortedBy ? !this.isDescending : style === 'number';
      this.sortedBy = index;
      this.fill();
    });
    return make('th', style === 'object' ? 'object' : style, button);
  }

  /**
   * @param {import('./selection.js').Counts} counts
   * @param {Uint8Array|null} matches
   */
  show(counts, matches) {
    this.columns = columnsOf(counts);
    this.listed = [];
    counts.profile.functions.forEach(({kind}, func) => {
      const isWanted = matches ? matches[func] : kind !== Kind.group;
      if (isWanted && counts.totalByFunction.all[func]) this.listed.push(func);
    });
    this.fill();
  }

  fill() {
    const {value} = this.columns[this.sortedBy];
    const sign = this.isDescending ? -1 : 1;
    this.listed.sort((first, second) => {
      const [a, b] = [value(first), value(second)];
      return sign * (typeof a === 'number' ? a - Number(b) : compareText(a, String(b)));
    });
    const direction = this.isDescending ? 'descending' : 'ascending';
    this.headers.forEach((header, index) =>
      header.setAttribute('aria-sort', index === this.sortedBy ? direction : 'none'));
    this.body.replaceChildren();
    this.addRows();
  }

  addRows() {
    const shown = this.body.childElementCount;
    for (const func of this.listed.slice(shown, shown + ROWS_AT_ONCE)) {
      const row = functionRow(func, this.columns.map((column) => column.cell(func)), this.onChoose);
      row.classList.toggle('chosen', func === this.chosen);
      this.body.append(row);
    }
  }

  /** @param {number} func */
  choose(func) {
    this.chosen = func;
    const index = this.listed.indexOf(func);
    [...this.body.children].forEach((row, at) => row.classList.toggle('chosen', at === index));
    const row = this.body.children[index];
    if (row) row.scrollIntoView({block: 'nearest'});
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const step = Number(event.key === 'ArrowDown') - Number(event.key === 'ArrowUp');
    if (!step) return;
    event.preventDefault();
    const index = this.listed.indexOf(this.chosen) + step;
    if (index >= this.body.childElementCount) this.addRows();
    if (this.listed[index]) this.onChoose(this.listed[index]);
  }
}
