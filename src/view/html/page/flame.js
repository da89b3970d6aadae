// The flame graph. Its canvas is only as high as the window, and stays put while the rest scrolls.
import {changeColour, functionColour, kindColour, matchColour, mutedColour} from './colours.js';
import {clamp, find, findCanvas, freshContext, make} from './dom.js';
import {oncePerFrame, showTooltip, themeColour} from './dom.js';
import {nameNodes, weightText} from './format.js';
import {Kind} from './model.js';
import {Frame} from './tree.js';

const ROW_HEIGHT = 19;
const LEAST_WIDTH = 0.6;
const ZOOM_MS = 160;
const TRUNK_SHARE = 0.9;

/** @typedef {{frame: Frame, left: number, width: number}} Box */

export class FlameGraph {
  /**
   * @param {import('./selection.js').Counts} counts
   * @param {(func: number) => void} onChoose
   */
  constructor(counts, onChoose) {
    this.profile = counts.profile;
    this.onChoose = onChoose;
    this.canvas = findCanvas('#flame');
    this.scroller = find('#graph');
    this.root = new Frame(counts, false, null, 0);
    this.zoomed = this.root;
    /** What the user zoomed into, which the selection of the moment may lack. */
    this.wanted = this.root;
    this.cursor = this.root;
    /** The weight at the left edge, and across the canvas. */
    this.span = {start: 0, all: this.root.all};
    this.glide = {from: this.span, since: -Infinity};
    /** @type {Box[]} */
    this.boxes = [];
    /** @type {Uint8Array|null} */
    this.matches = null;
    this.chosen = 0;
    this.rowToReveal = 0;
    /** @type {string[]} */
    this.colours = [];
    this.redraw = oncePerFrame(() => this.draw());
    this.skipTrunk();
    this.listen();
  }

  listen() {
    this.scroller.addEventListener('scroll', this.redraw);
    new ResizeObserver(this.redraw).observe(this.scroller);
    this.canvas.addEventListener('focus', this.redraw);
    this.canvas.addEventListener('blur', this.redraw);
    this.canvas.addEventListener('keydown', (event) => this.onKey(event));
    this.canvas.addEventListener('mouseleave', (event) => showTooltip(event, []));
    this.canvas.addEventListener('mousemove', (event) => {
      const frame = this.frameAt(event);
      this.canvas.style.cursor = frame ? 'pointer' : '';
      showTooltip(event, frame ? this.tooltip(frame) : []);
    });
    this.canvas.addEventListener('click', (event) => {
      const frame = this.frameAt(event);
      if (frame) this.zoom(frame);
      showTooltip(event, []);
    });
  }

  /**
   * @param {import('./selection.js').Counts} counts
   * @param {boolean} isInverted
   */
  show(counts, isInverted) {
    const isSameWay = isInverted === this.root.isInverted;
    this.root = new Frame(counts, isInverted, null, 0);
    if (!isSameWay) this.wanted = this.cursor = this.root;
    this.zoomed = this.root.counterpart(this.wanted);
    this.cursor = this.root.counterpart(this.cursor);
    this.glide.since = -Infinity;
    this.describeCursor();
    this.redraw();
  }

  recolour() {
    this.colours = [];
    this.redraw();
  }

  /** @param {Frame} frame */
  zoom(frame) {
    if (!matchMedia('(prefers-reduced-motion)').matches) {
      this.glide = {from: this.span, since: performance.now()};
    }
    this.zoomed = this.wanted = frame;
    this.moveCursor(frame);
    this.rowToReveal = frame.depth;
  }

  /** Has the next drawing start where the frames that nearly all samples share end. */
  skipTrunk() {
    /** @param {Frame} frame */
    const isTrunk = (frame) => frame.all > TRUNK_SHARE * this.root.all && frame.children().length;
    for (let at = /** @type {Frame|undefined} */ (this.root); at; at = at.children().find(isTrunk)) {
      this.rowToReveal = at.depth;
    }
  }

  /** Scrolls a row from the lower half to near the top, to show what it calls. */
  reveal() {
    const {scrollTop, clientHeight} = this.scroller;
    if (this.rowToReveal * ROW_HEIGHT > scrollTop + clientHeight / 2) {
      this.scroller.scrollTop = (this.rowToReveal - 2) * ROW_HEIGHT;
    }
    this.rowToReveal = 0;
  }

  /** @param {Frame} frame */
  moveCursor(frame) {
    this.cursor = frame;
    const top = frame.depth * ROW_HEIGHT;
    const {scrollTop, clientHeight} = this.scroller;
    this.scroller.scrollTop = clamp(scrollTop, top + 3 * ROW_HEIGHT - clientHeight, top - ROW_HEIGHT);
    this.describeCursor();
    if (frame.func) this.onChoose(frame.func);
    this.redraw();
  }

  describeCursor() {
    find('#current').replaceChildren(
      make('b', '', ...nameNodes(this.profile.functions[this.cursor.func])),
      ` ${weightText(this.root.counts, this.cursor)}`);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const row = this.boxes.map((box) => box.frame)
      .filter((frame) => frame.depth === this.cursor.depth).sort((a, b) => a.start - b.start);
    const largest = () => [...this.cursor.children()].sort((a, b) => b.all - a.all)[0];
    /** @type {Record<string, () => Frame|null>} */
    const moves = {
      ArrowLeft: () => row[row.indexOf(this.cursor) - 1],
      ArrowRight: () => row[row.indexOf(this.cursor) + 1],
      ArrowUp: () => this.cursor.parent,
      ArrowDown: () => this.zoomed.ancestry()[this.cursor.depth + 1] || largest(),
      Enter: () => this.cursor,
    };
    if (!moves[event.key] || event.altKey) return;
    event.preventDefault();
    const frame = moves[event.key]();
    if (frame && event.key === 'Enter') this.zoom(frame);
    else if (frame) this.moveCursor(frame);
  }

  /** @param {MouseEvent} event */
  frameAt({offsetX, offsetY}) {
    const depth = Math.floor((offsetY + this.scroller.scrollTop) / ROW_HEIGHT);
    const box = this.boxes.find(({frame, left, width}) =>
      frame.depth === depth && offsetX >= left && offsetX < left + width);
    return box && box.frame;
  }

  /** @param {Frame} frame */
  tooltip(frame) {
    const func = this.profile.functions[frame.func];
    return [
      make('b', '', ...nameNodes(func)),
      make('div', '', weightText(this.root.counts, frame)),
      make('div', 'faint', func.object),
    ];
  }

  /** Moves the span towards the zoomed frame. */
  advance() {
    const {from, since} = this.glide;
    const rest = (1 - Math.min((performance.now() - since) / ZOOM_MS, 1)) ** 3;
    const {start, all} = this.zoomed;
    this.span = {start: start + (from.start - start) * rest, all: all + (from.all - all) * rest};
    if (rest > 0) this.redraw();
  }

  /** @param {number} fullWidth */
  layOut(fullWidth) {
    const scale = fullWidth / this.span.all;
    this.boxes = [];
    const pending = this.span.all ? [this.root] : [];
    for (let frame = pending.pop(); frame; frame = pending.pop()) {
      const left = Math.max((frame.start - this.span.start) * scale, 0);
      const right = Math.min((frame.start + frame.all - this.span.start) * scale, fullWidth);
      if (right - left < LEAST_WIDTH) continue;
      this.boxes.push({frame, left, width: right - left});
      for (const child of frame.children()) pending.push(child);
    }
    return this.boxes.reduce((deepest, box) => Math.max(deepest, box.frame.depth), 0) + 1;
  }

  /** @param {Frame} frame */
  colourOf(frame) {
    const {func, all, part} = frame;
    if (this.matches) return this.matches[func] ? matchColour() : mutedColour();
    if (this.profile.heading.isComparison) {
      return this.profile.isNoise(frame) ? mutedColour() : changeColour(all - part, part);
    }
    if (!this.colours[func]) this.colours[func] = functionColour(this.profile.functions[func]);
    return this.colours[func];
  }

  draw() {
    this.advance();
    const rows = this.layOut(this.canvas.clientWidth);
    find('#extent').style.height = `${(rows + 1) * ROW_HEIGHT}px`;
    this.reveal();
    const {scrollTop, clientHeight} = this.scroller;
    const context = freshContext(this.canvas, clientHeight);
    const font = `11px ${themeColour('mono')}`;
    context.font = font;
    const pen = {font, letter: context.measureText('m').width, ink: themeColour('text')};
    if (!this.boxes.length) {
      context.fillStyle = pen.ink;
      context.fillText('The selection has no samples.', 0, ROW_HEIGHT);
    }
    for (const box of this.boxes) {
      const top = box.frame.depth * ROW_HEIGHT - scrollTop;
      if (top > -ROW_HEIGHT && top < clientHeight) this.drawBox(context, box, top, pen);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Box} box
   * @param {number} top
   * @param {{font: string, letter: number, ink: string}} pen
   */
  drawBox(context, {frame, left, width}, top, pen) {
    const inner = width > 3 ? width - 1 : width;
    context.globalAlpha = frame.depth < this.zoomed.depth ? 0.55 : 1;
    context.fillStyle = this.colourOf(frame);
    context.fillRect(left, top, inner, ROW_HEIGHT - 1);
    if (frame.part && !this.profile.heading.isComparison && !this.matches) {
      context.fillStyle = kindColour(Kind.offCpu);
      context.fillRect(left, top + ROW_HEIGHT - 5, inner * frame.part / frame.all, 4);
    }
    const hasCursor = frame === this.cursor && document.activeElement === this.canvas;
    if (hasCursor || (frame.func && frame.func === this.chosen && width > 3)) {
      context.strokeStyle = pen.ink;
      const edge = context.lineWidth = hasCursor ? 2 : 1;
      context.strokeRect(left + edge / 2, top + edge / 2, inner - edge, ROW_HEIGHT - 1 - edge);
    }
    const room = Math.floor((width - 8) / pen.letter);
    if (room < 3) return;
    const {name, isInlined} = this.profile.functions[frame.func];
    context.font = isInlined ? `italic ${pen.font}` : pen.font;
    context.fillStyle = pen.ink;
    const label = name.length > room ? `${name.slice(0, room - 1)}…` : name;
    context.fillText(label, left + 4, top + ROW_HEIGHT / 2, width - 8);
  }
}
