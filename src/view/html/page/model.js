// The profile, as flame_page.c packs it: gzip around a JSON heading and then varints.

/** As enum function_kind. */
export const Kind = {user: 0, kernel: 1, jit: 2, unnamed: 3, group: 4, offCpu: 5};

/** @typedef {{name: string, object: string, kind: number, isInlined: boolean,
 *     waitsForItsCaller: boolean}} Func */
/** @typedef {{name: string, pid: number, tid: number, side: number}} Thread */
/** @typedef {{lines?: Record<number, string>, problem?: string, warning?: string}} Source */

/**
 * @typedef {object} Heading
 * @property {string} title
 * @property {string} [filter] what was left out when the page was made
 * @property {string} event
 * @property {boolean} isTime whether periods are nanoseconds
 * @property {boolean} isComparison then a thread's side is 0 for before and 1 for after
 * @property {number} sliceNs
 * @property {string[]} texts
 * @property {string[]} notes
 * @property {Thread[]} threads
 * @property {Record<string, Source>} sources by path
 */

class Unpacker {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }

  number() {
    let byte = this.bytes[this.at++];
    let value = byte & 127;
    for (let scale = 128; byte & 128; scale *= 128) {
      byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
    }
    return value;
  }

  /** @param {number} size */
  take(size) {
    this.at += size;
    return this.bytes.subarray(this.at - size, this.at);
  }
}

/**
 * Function 0 stands for the whole profile.
 * @param {Unpacker} input
 * @param {string[]} texts
 */
function unpackFunctions(input, texts) {
  /** @type {Func[]} */
  const functions = [
    {name: 'all', object: '', kind: Kind.group, isInlined: false, waitsForItsCaller: true},
  ];
  for (let left = input.number(); left > 0; left--) {
    functions.push({
      name: texts[input.number()],
      object: texts[input.number()],
      kind: input.number(),
      isInlined: input.number() === 1,
      waitsForItsCaller: input.number() === 1,
    });
  }
  return functions;
}

/**
 * A site is a line of a function.
 * @param {Unpacker} input
 */
function unpackSites(input) {
  const count = input.number() + 1;
  const [func, file, line] = [0, 0, 0].map(() => new Uint32Array(count));
  for (let id = 1; id < count; id++) {
    func[id] = input.number();
    file[id] = input.number();
    line[id] = input.number();
  }
  return {count, func, file, line};
}

/**
 * Stack 0 is the root. The stacks that extend a stack follow it, up to its end.
 * @param {Unpacker} input
 * @param {Uint32Array} functionOfSite
 */
function unpackStacks(input, functionOfSite) {
  const count = input.number() + 1;
  const [caller, site, func, end] = [0, 0, 0, 0].map(() => new Uint32Array(count));
  for (let id = 1; id < count; id++) {
    caller[id] = id - input.number();
    site[id] = input.number();
    func[id] = functionOfSite[site[id]];
  }
  for (let id = count - 1; id >= 0; id--) {
    end[id] = Math.max(end[id], id + 1);
    end[caller[id]] = Math.max(end[caller[id]], end[id]);
  }
  return {count, caller, site, func, end};
}

/**
 * A row has the samples of one thread, slice of time and stack. Its kind is that of the last frame.
 * @param {Unpacker} input
 */
function unpackRows(input) {
  const count = input.number();
  const [thread, slice, stack, samples] = [0, 0, 0, 0].map(() => new Uint32Array(count));
  const period = new Float64Array(count);
  let sliceCount = 1;
  for (let row = 0, lastThread = 0, lastSlice = 0; row < count; row++) {
    const step = input.number();
    thread[row] = lastThread += step;
    slice[row] = lastSlice = input.number() + (step ? 0 : lastSlice);
    if (lastSlice >= sliceCount) sliceCount = lastSlice + 1;
  }
  for (let row = 0; row < count; row++) stack[row] = input.number();
  const kind = input.take(count);
  for (let row = 0; row < count; row++) {
    samples[row] = input.number();
    period[row] = input.number();
  }
  return {count, sliceCount, thread, slice, stack, kind, samples, period};
}

export class Profile {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    const input = new Unpacker(bytes);
    /** @type {Heading} */
    this.heading = JSON.parse(new TextDecoder().decode(input.take(input.number())));
    this.functions = unpackFunctions(input, this.heading.texts);
    this.sites = unpackSites(input);
    this.stacks = unpackStacks(input, this.sites.func);
    this.rows = unpackRows(input);
    this.periodsOfSamples = this.heading.isComparison ? this.meanPeriod(0) + this.meanPeriod(1) : 0;
  }

  /** @param {number} side whose samples on the CPU count */
  meanPeriod(side) {
    let period = 0;
    let samples = 0;
    for (let row = 0; row < this.rows.count; row++) {
      if (this.heading.threads[this.rows.thread[row]].side !== side) continue;
      if (this.rows.kind[row] === Kind.offCpu) continue;
      period += this.rows.period[row];
      samples += this.rows.samples[row];
    }
    return period / Math.max(samples, 1);
  }

  /**
   * As diff_is_noise in diff.c.
   * @param {{all: number, part: number, waited: number}} weight
   */
  isNoise({all, part, waited}) {
    const sampling = 3 * Math.sqrt(Math.max(all - waited, 0) / 2 * this.periodsOfSamples);
    return Math.abs(2 * part - all) <= sampling + (waited ? 1e6 + 0.02 * waited / 2 : 0);
  }

  /**
   * The function that has a stack's own weight. In a comparison, as waiter_of in diff.c.
   * @param {number} stack
   */
  ownerOf(stack) {
    const {caller, func} = this.stacks;
    if (!this.heading.isComparison || this.functions[func[stack]].kind !== Kind.offCpu) {
      return func[stack];
    }
    const isBlocked = this.functions[func[stack]].waitsForItsCaller;
    let inUserCode = 0;
    for (let outer = caller[stack]; outer; outer = caller[outer]) {
      const {kind, waitsForItsCaller} = this.functions[func[outer]];
      if (!waitsForItsCaller && isBlocked) return func[outer];
      if (!inUserCode && kind !== Kind.kernel && kind !== Kind.group) inUserCode = func[outer];
    }
    return inUserCode || func[caller[stack]];
  }
}

/** @param {string} base64 */
export async function loadProfile(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
  const stream = new Response(packed).body;
  if (!stream) throw new Error('the page has no data');
  const bytes = await new Response(stream.pipeThrough(new DecompressionStream('gzip'))).arrayBuffer();
  return new Profile(new Uint8Array(bytes));
}
