// Each thread's activity over time, and the selection of threads and times.
import {kindColour} from './colours.js';
import {clamp, find, findCanvas, freshContext, make, oncePerFrame, themeColour} from './dom.js';
import {amountText, durationText} from './format.js';
import {Kind} from './model.js';

const TRACK_HEIGHT = 24;
const MAX_TRACKS = 100;
/** From the bottom of a track to its top. */
const LAYERS = [Kind.user, Kind.kernel, Kind.offCpu];

/** @typedef {{label: string, threads: number[], period: number}} Track */

/**
 * The busiest threads first. Beyond MAX_TRACKS they share one track.
 * @param {import('./model.js').Profile} profile
 * @returns {Track[]}
 */
function tracksOf({heading, rows}) {
  const tracks = heading.threads.map(({name, tid}, id) =>
    ({label: `${name} ${tid}`, threads: [id], period: 0}));
  for (let row = 0; row < rows.count; row++) tracks[rows.thread[row]].period += rows.period[row];
  tracks.sort((a, b) => b.period - a.period);
  if (tracks.length <= MAX_TRACKS) return tracks;
  const rest = tracks.splice(MAX_TRACKS - 1);
  return [...tracks, {
    label: `${rest.length} other threads`,
    threads: rest.flatMap((track) => track.threads),
    period: rest.reduce((sum, track) => sum + track.period, 0),
  }];
}

export class Timeline {
  /**
   * @param {import('./model.js').Profile} profile
   * @param {() => void} onChange
   */
  constructor(profile, onChange) {
    this.profile = profile;
    this.onChange = onChange;
    /** @type {import('./selection.js').Scope} */
    this.scope = {threads: new Set(), slices: null};
    this.canvas = findCanvas('#activity');
    this.tracks = tracksOf(profile);
    this.buttons = this.tracks.map((track) => this.threadButton(track));
    /** @type {HTMLCanvasElement|null} The tracks without the selection. */
    this.picture = null;
    this.redraw = oncePerFrame(() => this.draw());
    find('#timeline').hidden = profile.heading.isComparison;
    find('#threads').append(...this.buttons);
    new ResizeObserver(this.redraw).observe(find('#ruler'));
    this.canvas.addEventListener('pointerdown', (event) => this.drag(event));
    this.canvas.addEventListener('keydown', (event) => this.onKey(event));
  }

  /** @param {Track} track */
  threadButton(track) {
    const button = make('button', '', track.label);
    button.title = `${track.label}: ${amountText(this.profile, track.period)}`;
    button.addEventListener('click', (event) => {
      const {threads} = this.scope;
      const adds = event.ctrlKey || event.metaKey || event.shiftKey;
      const isOn = threads.has(track.threads[0]) && (adds || threads.size === track.threads.length);
      if (!adds) threads.clear();
      for (const thread of track.threads) threads[isOn ? 'delete' : 'add'](thread);
      this.select(this.scope.slices);
    });
    return button;
  }

  /** @param {[number, number]|null} slices */
  select(slices) {
    this.scope.slices = slices;
    this.redraw();
    this.onChange();
  }

  clear() {
    this.scope.threads.clear();
    this.select(null);
  }

  recolour() {
    this.picture = null;
    this.redraw();
  }

  /** @param {PointerEvent} press */
  drag(press) {
    if (press.button) return;
    const {sliceCount} = this.profile.rows;
    /** @param {PointerEvent} event */
    const sliceAt = (event) =>
      clamp(Math.floor(event.offsetX / this.canvas.clientWidth * sliceCount), 0, sliceCount - 1);
    const anchor = sliceAt(press);
    const anchorX = press.clientX;
    this.canvas.setPointerCapture(press.pointerId);
    this.canvas.onpointermove = this.canvas.onpointerup = (event) => {
      const slice = sliceAt(event);
      const isClick = Math.abs(event.clientX - anchorX) < 3;
      this.select(isClick ? null : [Math.min(anchor, slice), Math.max(anchor, slice) + 1]);
    };
    this.canvas.onlostpointercapture = () => {
      this.canvas.onpointermove = this.canvas.onpointerup = null;
    };
  }

  /**
   * Left and right move the selection; up and down widen and narrow it.
   * @param {KeyboardEvent} event
   */
  onKey(event) {
    const {sliceCount} = this.profile.rows;
    const step = Math.ceil(sliceCount / 20);
    /** @type {Record<string, number[]>} */
    const moves = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1]};
    if (!moves[event.key] || event.altKey) return;
    event.preventDefault();
    const [shift, growth] = this.scope.slices ? moves[event.key] : [0, 0];
    const [first, end] = this.scope.slices || [0, 2 * step];
    const length = clamp(end - first + growth * step, 1, sliceCount);
    const start = clamp(first + shift * step, 0, sliceCount - length);
    this.select([start, start + length]);
  }

  /**
   * By track, column and layer, the mean period of a slice.
   * @param {number} columns
   */
  levels(columns) {
    const {rows, heading} = this.profile;
    const trackOf = new Uint32Array(heading.threads.length);
    this.tracks.forEach((track, index) => track.threads.forEach((id) => (trackOf[id] = index)));
    const layerOf = Object.values(Kind).map((kind) => Math.max(LAYERS.indexOf(kind), 0));
    const columnOf = Uint32Array.from({length: rows.sliceCount},
      (_, slice) => Math.floor(slice * columns / rows.sliceCount));
    const slicesIn = new Uint32Array(columns);
    for (const column of columnOf) slicesIn[column]++;
    const levels = new Float64Array(this.tracks.length * columns * LAYERS.length);
    for (let row = 0; row < rows.count; row++) {
      const column = columnOf[rows.slice[row]];
      const cell = (trackOf[rows.thread[row]] * columns + column) * LAYERS.length;
      levels[cell + layerOf[rows.kind[row]]] += rows.period[row] / slicesIn[column];
    }
    return levels;
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} width
   */
  drawTracks(context, width) {
    const {rows, heading} = this.profile;
    const columns = clamp(Math.floor(width / 3), 1, rows.sliceCount);
    const levels = this.levels(columns);
    const colours = LAYERS.map((kind) => kindColour(kind));
    const peak = levels.reduce((a, b) => Math.max(a, b));
    const full = heading.isTime ? Math.min(heading.sliceNs, peak) : peak;
    for (let cell = 0; cell < this.tracks.length * columns; cell++) {
      const layers = levels.subarray(cell * LAYERS.length, (cell + 1) * LAYERS.length);
      const scale = (TRACK_HEIGHT - 4) / Math.max(full, layers[0] + layers[1] + layers[2]);
      const left = Math.round(cell % columns * width / columns);
      const right = Math.round((cell % columns + 1) * width / columns);
      let bottom = (Math.floor(cell / columns) + 1) * TRACK_HEIGHT - 2;
      layers.forEach((level, layer) => {
        if (!level) return;
        const height = Math.max(level * scale, 0.5);
        context.fillStyle = colours[layer];
        context.fillRect(left, bottom -= height, right - left, height);
      });
    }
  }

  /** @param {number} width */
  drawRuler(width) {
    const context = freshContext(findCanvas('#ticks'), 20);
    const duration = this.profile.rows.sliceCount * this.profile.heading.sliceNs;
    const least = duration * 90 / width;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((factor) => factor * power >= least) || 10);
    context.font = '11px system-ui, sans-serif';
    context.fillStyle = themeColour('faint');
    for (let time = 0; time < duration; time += step) {
      const left = Math.round(time / duration * width);
      context.fillRect(left, 6, 1, 14);
      if (left < width - 50) context.fillText(durationText(time), left + 4, 11);
    }
  }

  draw() {
    const width = this.canvas.clientWidth;
    if (!width) return;
    const height = this.tracks.length * TRACK_HEIGHT;
    const context = freshContext(this.canvas, height);
    if (this.picture && this.picture.width === this.canvas.width) {
      context.drawImage(this.picture, 0, 0, width, height);
    } else {
      this.drawRuler(width);
      this.drawTracks(context, width);
      this.picture = copyOf(this.canvas);
    }
    this.drawSelection(context, width, height);
  }

  /**
   * Veils what is not selected.
   * @param {CanvasRenderingContext2D} context
   * @param {number} width
   * @param {number} height
   */
  drawSelection(context, width, height) {
    const {threads, slices} = this.scope;
    const {rows, heading} = this.profile;
    const [left, right] = (slices || [0, rows.sliceCount]).map((at) => at / rows.sliceCount * width);
    context.fillStyle = themeColour('back');
    context.globalAlpha = 0.72;
    context.fillRect(0, 0, left, height);
    context.fillRect(right, 0, width - right, height);
    this.tracks.forEach((track, index) => {
      const isOn = threads.has(track.threads[0]);
      this.buttons[index].setAttribute('aria-pressed', String(isOn));
      if (threads.size && !isOn) {
        context.fillRect(left, index * TRACK_HEIGHT, right - left, TRACK_HEIGHT);
      }
    });
    context.globalAlpha = 1;
    context.strokeStyle = themeColour('accent');
    if (slices) context.strokeRect(left + 0.5, -1, right - left - 1, height + 2);
    find('#range').textContent = slices ?
      slices.map((slice) => durationText(slice * heading.sliceNs)).join(' to ') :
      'Drag to select a time';
  }
}

/** @param {HTMLCanvasElement} canvas */
function copyOf(canvas) {
  const copy = document.createElement('canvas');
  copy.width = canvas.width;
  copy.height = canvas.height;
  /** @type {CanvasRenderingContext2D} */ (copy.getContext('2d')).drawImage(canvas, 0, 0);
  return copy;
}
