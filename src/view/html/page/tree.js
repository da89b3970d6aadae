// The flame graph's frames. Children are worked out only for frames wide enough to be seen.

export class Frame {
  /**
   * @param {import('./selection.js').Counts} counts
   * @param {boolean} isInverted
   * @param {Frame|null} parent
   * @param {number} func
   */
  constructor(counts, isInverted, parent, func) {
    this.counts = counts;
    this.isInverted = isInverted;
    this.parent = parent;
    this.func = func;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.all = parent ? 0 : counts.whole.all;
    this.part = parent ? 0 : counts.whole.part;
    this.waited = parent ? 0 : counts.whole.waited;
    /** The weight to its left. */
    this.start = 0;
    /** @type {number[]} The stacks whose last frame it stands for. */
    this.stacks = parent ? [] : [0];
    /** @type {number[]} If inverted, the sampled stack that led to each of those. */
    this.origins = [];
    /** @type {Frame[]|null} */
    this.knownChildren = null;
  }

  /** In order of name, so that a frame keeps its place when the selection changes. */
  children() {
    if (this.knownChildren) return this.knownChildren;
    const {functions, stacks} = this.counts.profile;
    const weights = this.isInverted ? this.counts.own : this.counts.total;
    /** @type {Map<number, Frame>} */
    const byFunction = new Map();
    this.visitNext((stack, origin) => {
      if (!weights.all[origin]) return;
      const func = stacks.func[stack];
      let child = byFunction.get(func);
      if (!child) byFunction.set(func, child = new Frame(this.counts, this.isInverted, this, func));
      child.all += weights.all[origin];
      child.part += weights.part[origin];
      child.waited += weights.waited[origin];
      child.stacks.push(stack);
      if (this.isInverted) child.origins.push(origin);
    });
    const children = [...byFunction.values()];
    children.sort(this.isInverted ? (a, b) => b.all - a.all :
      (a, b) => compareText(functions[a.func].name, functions[b.func].name) || a.func - b.func);
    let start = this.start;
    for (const child of children) {
      child.start = start;
      start += child.all;
    }
    this.knownChildren = children;
    return children;
  }

  /** @param {(stack: number, origin: number) => void} visit */
  visitNext(visit) {
    const {count, caller, end} = this.counts.profile.stacks;
    if (!this.isInverted) {
      for (const stack of this.stacks) {
        for (let next = stack + 1; next < end[stack]; next = end[next]) visit(next, next);
      }
    } else if (this.parent) {
      this.stacks.forEach((stack, at) => caller[stack] && visit(caller[stack], this.origins[at]));
    } else {
      for (let stack = 1; stack < count; stack++) visit(stack, stack);
    }
  }

  /** From the root to this frame. */
  ancestry() {
    const frames = [];
    for (let at = /** @type {Frame|null} */ (this); at; at = at.parent) frames.push(at);
    return frames.reverse();
  }

  /**
   * Under this root, the frame with the same path as one of another tree, or the nearest to it.
   * @param {Frame} other
   */
  counterpart(other) {
    let found = /** @type {Frame} */ (this);
    for (const {func} of other.ancestry().slice(1)) {
      const child = found.children().find((frame) => frame.func === func);
      if (!child) break;
      found = child;
    }
    return found;
  }
}

/**
 * @param {string} a
 * @param {string} b
 */
export function compareText(a, b) {
  return a < b ? -1 : Number(a > b);
}
