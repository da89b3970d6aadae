// The sums of the samples that the timeline's selection lets through.
import {Kind} from './model.js';

/**
 * A sum of periods. `part` is how much of it was off the CPU or, in a comparison, came after.
 * `waited` is how much of it was off the CPU, in a comparison too.
 * @typedef {{all: number, part: number, waited: number}} Weight
 */

/**
 * @typedef {object} Scope
 * @property {Set<number>} threads none means all
 * @property {[number, number]|null} slices the first, and the one after the last
 */

/** Weights by number. */
export class Weights {
  /** @param {number} count */
  constructor(count) {
    this.all = new Float64Array(count);
    this.part = new Float64Array(count);
    this.waited = new Float64Array(count);
  }

  /**
   * @param {number} index
   * @returns {Weight}
   */
  at(index) {
    return {all: this.all[index], part: this.part[index], waited: this.waited[index]};
  }

  /**
   * @param {number} index
   * @param {Weights} others
   * @param {number} other
   */
  add(index, others, other) {
    this.all[index] += others.all[other];
    this.part[index] += others.part[other];
    this.waited[index] += others.waited[other];
  }
}

export class Counts {
  /**
   * @param {import('./model.js').Profile} profile
   * @param {Scope} scope
   */
  constructor(profile, scope) {
    const {stacks, functions} = profile;
    this.profile = profile;
    this.samples = 0;
    /** By stack. */
    this.own = new Weights(stacks.count);
    this.addRows(scope);

    /** By stack, with the stacks that extend it. */
    this.total = new Weights(stacks.count);
    this.ownByFunction = new Weights(functions.length);
    for (let stack = stacks.count - 1; stack > 0; stack--) {
      if (this.own.all[stack]) {
        this.total.add(stack, this.own, stack);
        this.ownByFunction.add(profile.ownerOf(stack), this.own, stack);
      }
      if (this.total.all[stack]) this.total.add(stacks.caller[stack], this.total, stack);
    }
    this.whole = this.total.at(0);
    this.totalByFunction = this.totalsBy(functions.length, (stack) => stacks.func[stack]);
  }

  /** @param {Scope} scope */
  addRows({threads, slices}) {
    const {count, sliceCount, thread, slice, stack, kind, samples, period} = this.profile.rows;
    const {heading} = this.profile;
    const [first, end] = slices || [0, sliceCount];
    const isShown = Uint8Array.from(heading.threads, (_, id) => +(!threads.size || threads.has(id)));
    const {all, part, waited} = this.own;
    let sum = 0;
    for (let row = 0; row < count; row++) {
      if (!isShown[thread[row]] || slice[row] < first || slice[row] >= end) continue;
      all[stack[row]] += period[row];
      sum += samples[row];
      if (kind[row] === Kind.offCpu) waited[stack[row]] += period[row];
      if (heading.isComparison ? heading.threads[thread[row]].side : kind[row] === Kind.offCpu) {
        part[stack[row]] += period[row];
      }
    }
    this.samples = sum;
  }

  /**
   * For each key, the weight of the samples that have it anywhere in their stack.
   * @param {number} keyCount
   * @param {(stack: number) => number} keyOf of a stack's last frame; -1 for none
   */
  totalsBy(keyCount, keyOf) {
    const {count, end} = this.profile.stacks;
    const totals = new Weights(keyCount);
    const countedUpTo = new Uint32Array(keyCount);
    for (let stack = 1; stack < count; stack++) {
      if (!this.total.all[stack]) {
        stack = end[stack] - 1;
        continue;
      }
      const key = keyOf(stack);
      if (key < 0 || stack < countedUpTo[key]) continue;
      countedUpTo[key] = end[stack];
      totals.add(key, this.total, stack);
    }
    return totals;
  }
}
