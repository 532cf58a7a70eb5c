// A scrolling listing with marked rows and a cursor.
//
// Rows come in blocks. A block is one plain text, which the browser can search and copy but need not lay out, until
// it nears the view. Only then does it get an element for each row.

const BLOCK_ROWS = 100;

class Pane {
  /** The `rows`, their `syntax`, and the `diagnostics` and `remarks` of each line number. */
  listing = null;
  /** The indices of the marked rows, in ascending order. */
  marked = new Set();
  cursor = -1;
  #blocks = [];
  /** The elements of the rows that have one, by index. */
  #elements = new Map();

  /** Tells `picked` of each row that the user picks. */
  constructor(column, label, picked) {
    this.picked = picked;
    this.status = html("span", { class: "status", role: "status" });
    const stepper = (label, sign, by) => html("button", { "aria-label": label, title: label, click: () => this.step(by) }, sign);
    const steppers = [stepper("Previous marked lines (P)", "↑", -1), stepper("Next marked lines (N)", "↓", 1)];
    column.querySelector(".bar").append(this.status, html("span", { class: "buttons" }, steppers));

    this.view = html("div", { class: "pane", tabindex: 0, role: "group", "aria-label": label });
    column.append(this.view);
    const approach = (entries) => entries.forEach((it) => it.isIntersecting && this.#build(this.#blocks.indexOf(it.target)));
    this.observer = new IntersectionObserver(approach, { root: this.view, rootMargin: "600px" });

    this.view.addEventListener("click", (event) => {
      const row = event.target.closest(".row");
      if (row && getSelection().isCollapsed) this.#pick(Number(row.dataset.index));
    });
    onKeys(this.view, {
      ArrowDown: () => this.#pick(this.cursor + 1),
      ArrowUp: () => this.#pick(this.cursor - 1),
      PageDown: () => this.#pick(this.cursor + 20),
      PageUp: () => this.#pick(this.cursor - 20),
      Home: () => this.#pick(0),
      End: () => this.#pick(Infinity),
      n: () => this.step(1),
      p: () => this.step(-1),
    });
  }

  show(listing) {
    if (listing === this.listing) return;
    Object.assign(this, { listing, marked: new Set(), cursor: -1 });
    this.observer.disconnect();
    this.#elements.clear();
    this.#blocks = [];
    for (let first = 0; first < listing.rows.length; first += BLOCK_ROWS) {
      const rows = listing.rows.slice(first, first + BLOCK_ROWS);
      const block = html("div", { class: "block plain" }, rows.map((row) => row.text).join("\n"));
      block.style.setProperty("--rows", rows.length);
      // Its height is known only once it is laid out, and must not change under a scroll.
      if (rows.some((row) => listing.diagnostics.has(row.number))) block.classList.add("eager");
      this.#blocks.push(block);
      this.observer.observe(block);
    }
    const sheet = html("div", { class: "sheet" }, this.#blocks);
    sheet.style.setProperty("--columns", listing.rows.reduce((most, row) => Math.max(most, row.text.length), 0));
    sheet.style.setProperty("--digits", String(listing.rows.at(-1)?.number ?? 0).length);
    setChildren(this.view, [this.#messages(0), sheet]);
    this.#blocks.forEach((block, index) => block.classList.contains("eager") && this.#build(index));
    this.view.scrollTo(0, 0);
  }

  mark(isMarked) {
    this.marked = new Set();
    this.listing.rows.forEach((row, index) => isMarked(row) && this.marked.add(index));
    this.#elements.forEach((element, index) => element.classList.toggle("marked", this.marked.has(index)));
  }

  /** Moves the cursor to a row, and scrolls if that is out of view: `gently`, or else to put it near the top. */
  moveTo(index, gently = false) {
    if (!this.listing.rows[index]) return;
    this.#elements.get(this.cursor)?.classList.remove("cursor");
    this.cursor = index;
    this.#build(Math.floor(index / BLOCK_ROWS));
    const element = this.#elements.get(index);
    element.classList.add("cursor");
    const { top, height } = element.getBoundingClientRect();
    const offset = top - this.view.getBoundingClientRect().top;
    const room = this.view.clientHeight;
    if (gently) this.view.scrollTop += offset - clamp(offset, 0, room - height);
    else if (offset < 0 || offset > room * 0.7) this.view.scrollTop += offset - room / 4;
  }

  /** Goes to the next run of marked rows, or with -1 the one before, and round at the ends. */
  step(by) {
    const starts = [...this.marked].filter((index) => !this.marked.has(index - 1));
    const next = by > 0 ? starts.find((it) => it > this.cursor) : starts.findLast((it) => it < this.cursor);
    this.moveTo(next ?? starts.at(by > 0 ? 0 : -1));
  }

  #pick(wanted) {
    if (this.listing.rows.length === 0) return;
    this.moveTo(clamp(wanted, 0, this.listing.rows.length - 1), true);
    this.picked(this.listing.rows[this.cursor], this);
  }

  #build(number) {
    const block = this.#blocks[number];
    if (!block?.classList.contains("plain")) return;
    block.classList.remove("plain");
    const first = number * BLOCK_ROWS;
    const rows = this.listing.rows.slice(first, first + BLOCK_ROWS);
    setChildren(block, rows.map((row, at) => [this.#row(row, first + at), ...this.#messages(row.number)]));
  }

  #row(row, index) {
    const { syntax, diagnostics, remarks } = this.listing;
    const element = html("div", { class: "row", "data-index": index, "data-number": row.number });
    const underlines = (diagnostics.get(row.number) ?? []).map((diagnostic) => {
      const { column, length } = diagnostic.location;
      if (column === 0) return null;
      const characters = [...row.text];
      const before = characters.slice(0, column - 1).join("");
      const meant = characters.slice(column - 1, column - 1 + length).join("");
      return html("span", { class: `underline ${severityClass(diagnostic)}`, "data-before": before, "data-meant": meant });
    });
    const text = html("span", { class: "text" }, underlines, coloured(row.text, syntax));
    if (remarks?.has(row.number)) text.dataset.remark = remarks.get(row.number);
    element.append(text);
    element.classList.toggle("linked", row.isLinked);
    element.classList.toggle("marked", this.marked.has(index));
    this.#elements.set(index, element);
    return element;
  }

  #messages(line) {
    const diagnostics = this.listing.diagnostics.get(line) ?? [];
    return diagnostics.map((it) => html("div", { class: `message ${severityClass(it)}` }, diagnosticParts(it)));
  }
}

