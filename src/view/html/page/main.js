// Ties the parts of the page together.
import {showLegend} from './colours.js';
import {showDetails} from './details.js';
import {clamp, find, isDark, make, oncePerFrame} from './dom.js';
import {FlameGraph} from './flame.js';
import {amountText, countText, weightText} from './format.js';
import {loadProfile} from './model.js';
import {searchFunctions} from './search.js';
import {Counts} from './selection.js';
import {FunctionTable} from './table.js';
import {Timeline} from './timeline.js';

class Page {
  /** @param {import('./model.js').Profile} profile */
  constructor(profile) {
    this.profile = profile;
    this.search = /** @type {HTMLInputElement} */ (find('#search'));
    this.help = /** @type {HTMLDialogElement} */ (find('#help'));
    this.isInverted = false;
    this.isPattern = false;
    /** @param {number} func */
    this.onChoose = (func) => this.choose(func);
    /** @type {Timeline} */
    this.timeline = new Timeline(profile, oncePerFrame(() => {
      this.counts = new Counts(profile, this.timeline.scope);
      this.showCounts();
    }));
    this.counts = new Counts(profile, this.timeline.scope);
    this.graph = new FlameGraph(this.counts, this.onChoose);
    this.table = new FunctionTable(this.counts, this.onChoose);
    this.showHeading();
    this.showCounts();
    this.choose(this.table.listed[0] || 0);
    this.listen();
  }

  listen() {
    const prefersDark = matchMedia('(prefers-color-scheme: dark)');
    this.setTheme(prefersDark.matches);
    prefersDark.addEventListener('change', () => this.setTheme(prefersDark.matches));
    this.search.addEventListener('input', oncePerFrame(() => this.showMatches()));
    find('#regex').addEventListener('click', () => this.switchPattern());
    find('#invert').addEventListener('click', () => this.invert());
    find('#reset').addEventListener('click', () => this.reset());
    find('#theme').addEventListener('click', () => this.setTheme(!isDark()));
    find('#show-help').addEventListener('click', () => this.help.showModal());
    document.addEventListener('keydown', (event) => this.onKey(event));
    const divider = find('#divider');
    divider.addEventListener('pointerdown', (event) => divider.setPointerCapture(event.pointerId));
    divider.addEventListener('pointermove', (event) => {
      if (!divider.hasPointerCapture(event.pointerId)) return;
      find('#lower').style.height = `${clamp(innerHeight - event.clientY, 0, innerHeight - 200)}px`;
    });
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || this.help.open) return;
    /** @type {Record<string, () => void>} */
    const actions = event.target === this.search ? {
      Enter: () => this.graph.canvas.focus(),
      Escape: () => {
        this.clearSearch();
        this.graph.canvas.focus();
      },
    } : {
      '/': () => this.search.select(),
      '?': () => this.help.showModal(),
      '0': () => this.reset(),
      'f': () => this.table.scroller.focus(),
      'g': () => this.graph.canvas.focus(),
      'i': () => this.invert(),
      'l': () => this.timeline.canvas.focus(),
      'r': () => this.switchPattern(),
      't': () => this.setTheme(!isDark()),
      'Escape': () => this.stepBack(),
    };
    if (!actions[event.key]) return;
    event.preventDefault();
    actions[event.key]();
  }

  showHeading() {
    const {title, filter, notes, isComparison} = this.profile.heading;
    document.body.classList.toggle('comparison', isComparison);
    document.title = `${title} – Sonde`;
    find('#title').textContent = find('#title').title = title;
    find('#filter').hidden = !filter;
    find('#filter').textContent = filter || '';
    find('#notes').hidden = !notes.length;
    find('#notes summary').textContent = (notes[1] ? `${notes.length} notes. ` : '') + notes[0];
    find('#notes ul').append(...notes.slice(1).map((note) => make('li', '', note)));
  }

  showCounts() {
    const {counts, profile} = this;
    const amount = profile.heading.isComparison ?
      weightText(counts, counts.whole) : amountText(profile, counts.whole.all);
    find('#summary').textContent =
      `${amount} of ${profile.heading.event} · ${countText(counts.samples)} samples`;
    this.graph.show(counts, this.isInverted);
    this.showMatches();
    if (this.table.chosen) showDetails(counts, this.table.chosen, this.onChoose);
  }

  /** What the search finds, or null, and that in words. */
  runSearch() {
    const {counts, profile, isPattern} = this;
    const text = this.search.value;
    if (!text) return {matches: null, verdict: ''};
    try {
      const {matches, objects} = searchFunctions(profile, text, isPattern);
      if (!matches.includes(1)) {
        const hint = !isPattern && /[|*+?^$\\[]/.test(text) ? ' as text; try Regex' : '';
        return {matches, verdict: `No function matches${hint}`};
      }
      const matched = counts.totalsBy(1, (stack) => matches[profile.stacks.func[stack]] - 1);
      const named = objects.length > 2 ? `${objects.length} objects` : objects.join(' and ');
      const also = named ? `, with all of ${named}` : '';
      return {matches, verdict: `Matched ${weightText(counts, matched.at(0))}${also}`};
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      return {matches: null, verdict: `Bad pattern: ${error.message.replace(/.*: /, '')}`};
    }
  }

  switchPattern() {
    this.isPattern = !this.isPattern;
    find('#regex').setAttribute('aria-pressed', String(this.isPattern));
    this.search.placeholder = `Search functions by ${this.isPattern ? 'pattern' : 'text'}  /`;
    this.showMatches();
  }

  showMatches() {
    const {counts} = this;
    const {matches, verdict} = this.runSearch();
    find('#matched').textContent = verdict;
    this.search.setAttribute('aria-invalid', String(Boolean(verdict) && !matches));
    this.table.show(counts, matches);
    this.graph.matches = matches;
    this.graph.redraw();
  }

  /** @param {number} func */
  choose(func) {
    this.table.choose(func);
    this.graph.chosen = func;
    this.graph.redraw();
    showDetails(this.counts, func, this.onChoose);
  }

  /** @param {boolean} dark */
  setTheme(dark) {
    document.documentElement.dataset.theme = dark ? 'dark' : 'light';
    showLegend(this.profile);
    this.graph.recolour();
    this.timeline.recolour();
  }

  invert() {
    this.isInverted = !this.isInverted;
    find('#invert').setAttribute('aria-pressed', String(this.isInverted));
    this.graph.show(this.counts, this.isInverted);
    this.graph.moveCursor(this.graph.root);
  }

  clearSearch() {
    this.search.value = '';
    this.showMatches();
  }

  stepBack() {
    if (this.search.value) this.clearSearch();
    else if (this.graph.wanted.parent) this.graph.zoom(this.graph.root);
    else this.timeline.clear();
  }

  reset() {
    this.clearSearch();
    this.graph.zoom(this.graph.root);
    this.timeline.clear();
  }
}

loadProfile(find('#data').textContent || '').then((profile) => {
  new Page(profile).graph.canvas.focus();
  requestAnimationFrame(() => performance.mark('drawn'));
}).catch((error) => {
  find('#summary').textContent = `This page cannot be shown: ${error}`;
});
