// Numbers and functions in words.
import {make} from './dom.js';
import {Kind} from './model.js';

/** @typedef {import('./selection.js').Weight} Weight */
/** @typedef {import('./selection.js').Counts} Counts */

const wholeNumbers = new Intl.NumberFormat('en-US', {maximumFractionDigits: 0});

/** @param {number} value */
export function countText(value) {
  return wholeNumbers.format(value);
}

/**
 * @param {number} value
 * @param {string[]} units each a thousand times the last
 */
function scaledText(value, units) {
  let unit = 0;
  for (; value >= 999.5 && unit < units.length - 1; unit++) value /= 1000;
  return (unit && value < 99.95 ? value.toPrecision(3) : countText(value)) + units[unit];
}

/** @param {number} nanoseconds */
export function durationText(nanoseconds) {
  return nanoseconds ? scaledText(nanoseconds, [' ns', ' µs', ' ms', ' s']) : '0';
}

/**
 * @param {import('./model.js').Profile} profile
 * @param {number} period
 */
export function amountText(profile, period) {
  return profile.heading.isTime ? durationText(period) : scaledText(period, ['', ' k', ' M', ' G']);
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percentText(part, whole) {
  const percent = whole ? 100 * part / whole : 0;
  return percent > 0 && percent < 0.05 ? '<0.1%' : `${percent.toFixed(1)}%`;
}

/**
 * @param {import('./model.js').Profile} profile
 * @param {Weight} weight of a comparison
 */
export function changeText(profile, weight) {
  const change = 2 * weight.part - weight.all;
  return (change < 0 ? '−' : change > 0 ? '+' : '') + amountText(profile, Math.abs(change));
}

/**
 * @param {Counts} counts
 * @param {Weight} weight
 */
export function weightText({profile, whole}, weight) {
  const {all, part} = weight;
  if (!profile.heading.isComparison) {
    const offCpu = part ? `, ${amountText(profile, part)} of it off the CPU` : '';
    return `${percentText(all, whole.all)} · ${amountText(profile, all)}${offCpu}`;
  }
  const noise = profile.isNoise(weight) ? ', within noise' : '';
  return `${amountText(profile, all - part)} → ${amountText(profile, part)} ` +
    `(${changeText(profile, weight)}${noise})`;
}

/**
 * A function's name, followed by what is special about it.
 * @param {import('./model.js').Func} func
 */
export function nameNodes(func) {
  const tags = [
    func.kind === Kind.kernel ? 'kernel' : '',
    func.kind === Kind.jit ? 'JIT' : '',
    func.isInlined ? 'inlined' : '',
  ];
  return [func.name, ...tags.filter(Boolean).map((tag) => make('span', 'tag', tag))];
}

/**
 * A cell with a share and its bar or, in a comparison, the change.
 * @param {Counts} counts
 * @param {Weight} weight
 */
export function shareCell({profile, whole}, weight) {
  if (profile.heading.isComparison) {
    const before = weight.all - weight.part;
    const isNoise = profile.isNoise(weight);
    const style = isNoise ? 'faint' : weight.part > before ? 'grew' : 'shrank';
    return make('td', `number ${style}`, weight.all ? changeText(profile, weight) : '');
  }
  const cell = make('td', 'number share', weight.all ? percentText(weight.all, whole.all) : '');
  cell.style.setProperty('--share', `${100 * weight.all / whole.all}%`);
  return cell;
}
