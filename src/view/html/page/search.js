// Which functions a search finds.
import {Kind} from './model.js';

/**
 * Case matters only if the search has a capital. Throws a SyntaxError for a bad pattern.
 * @param {string} text
 * @param {boolean} isPattern
 */
function compileSearch(text, isPattern) {
  const letters = isPattern ? text.replace(/\\./g, '') : text;
  return new RegExp(isPattern ? text : text.replace(/[^\w\s]/g, '\\$&'),
    letters === letters.toLowerCase() ? 'i' : '');
}

/**
 * "libc", "libc.so" and "libc.so.6" name libc.so.6. Any part would also find libcrypto.
 * @param {string} object
 */
function objectNames(object) {
  const bare = object.replace(/^\[(.*)\]$/, '$1');
  return [object, bare, ...[...bare.matchAll(/[.-]/g)].map(({index}) => bare.slice(0, index))];
}

/**
 * By function, whether it is found, and the objects that are found as a whole.
 * @param {import('./model.js').Profile} profile
 * @param {string} text
 * @param {boolean} isPattern
 */
export function searchFunctions({functions}, text, isPattern) {
  const anywhere = compileSearch(text, isPattern);
  /** @param {import('./model.js').Func} func */
  const isCode = ({kind}) => kind !== Kind.group && kind !== Kind.offCpu;
  // Only whole words name objects, so that "s.*" does not find all of a program that starts with s.
  const words = isPattern ? text.split('|').map((word) => word.replace(/^\^|\$$|\\/g, '')) : [text];
  // A program is often named after one of its functions, and then the function is meant.
  const wanted = words.filter((word) => !functions.some((func) => isCode(func) && func.name === word));
  const objects = [...new Set(functions.map(({object}) => object))].filter((object) =>
    object && objectNames(object).some((name) => wanted.includes(name)));
  const matches = Uint8Array.from(functions, (func) => {
    if (isCode(func)) return Number(anywhere.test(func.name) || objects.includes(func.object));
    // Threads are never found, and states such as "[blocked]" only with their bracket.
    const isState = func.kind === Kind.offCpu || func.name === '[truncated]';
    return Number(isState && anywhere.source.includes('\\[') && anywhere.test(func.name));
  });
  return {matches, objects};
}
