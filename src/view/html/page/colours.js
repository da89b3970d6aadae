// What the colours of frames mean.
import {find, isDark, make} from './dom.js';
import {Kind} from './model.js';

/** Hue and saturation, in the order of Kind. */
const KIND_TINTS = [[30, 88], [275, 52], [115, 42], [30, 10], [220, 9], [208, 75]];
const KIND_NAMES = ['user', 'kernel', 'JIT', 'unnamed', '', 'off CPU'];

/**
 * @param {number} hue
 * @param {number} saturation
 * @param {number} paleness from 0 to 1: how near to the background
 */
function tint(hue, saturation, paleness) {
  return isDark() ?
    `hsl(${hue - 6} ${saturation * (0.9 - 0.7 * paleness)}% ${41 - 20 * paleness}%)` :
    `hsl(${hue} ${saturation}% ${69 + 25 * paleness}%)`;
}

/**
 * @param {number} kind
 * @param {boolean} isInlined
 * @param {number} variety from -1 to 1, to tell neighbours apart
 */
export function kindColour(kind, isInlined = false, variety = 0) {
  const [hue, saturation] = KIND_TINTS[kind];
  const shift = isInlined && kind === Kind.user && !isDark() ? 18 : 0;
  const paleness = isInlined || kind === Kind.group ? 0.55 : 0.1;
  return tint(hue + shift + (isInlined ? 3 : 8) * variety, saturation, paleness + 0.1 * variety);
}

/** @param {import('./model.js').Func} func */
export function functionColour({name, kind, isInlined}) {
  let hash = 0;
  for (let at = 0; at < name.length; at++) hash = (hash * 31 + name.charCodeAt(at)) % 1009;
  return kindColour(kind, isInlined, hash / 504 - 1);
}

/**
 * @param {number} before
 * @param {number} after
 */
export function changeColour(before, after) {
  return tint(after > before ? 4 : 212, 85, 0.75 * Math.min(before, after) / Math.max(before, after));
}

export function matchColour() {
  return tint(325, 90, 0);
}

export function mutedColour() {
  return tint(220, 9, 0.75);
}

/** @param {import('./model.js').Profile} profile */
export function showLegend({functions, heading}) {
  const code = functions.filter((func) => func.kind !== Kind.group);
  const keys = KIND_NAMES.map((name, kind) => [name, kindColour(kind)])
    .filter((_, kind) => code.some((func) => func.kind === kind));
  if (code.some((func) => func.isInlined)) keys.push(['inlined', kindColour(Kind.user, true)]);
  const changes = [
    ['grew', changeColour(0, 1)], ['shrank', changeColour(1, 0)], ['within noise', mutedColour()],
  ];
  find('#legend').replaceChildren(...(heading.isComparison ? changes : keys).map(([name, colour]) => {
    const swatch = make('i', '');
    swatch.style.background = colour;
    return make('span', '', swatch, name);
  }));
}
